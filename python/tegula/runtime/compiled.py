"""What a launch returns: one compiled form of a kernel, to look into."""

import functools
import sys
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from tegula import _core
from tegula.runtime.options import Options

Metadata: Any = namedtuple(  # type: ignore[misc]
    "Metadata", ["name", "hash", "device", "threads", "shared", "guards", "notes", *Options._fields]
)


class Counters(NamedTuple):
    """What the simulator counted. An instruction counts once for each warp that runs it."""

    file: str
    line: int
    instructions: int
    global_sectors: int  # of 32 bytes
    fewest_global_sectors: int
    shared_wavefronts: int
    bank_conflicts: int
    tensor_core_instructions: int


class _Stages(Mapping[str, Any]):
    """A kernel's stages by name. Each is made when it is first read."""

    def __init__(self, native: _core.Kernel, variant: _core.Variant) -> None:
        self._makers: dict[str, Callable[[], str | bytes]] = {
            "tile": native.tile,
            "sched": lambda: native.sched(variant),
            "ptx": lambda: native.ptx(variant),
            "cubin": lambda: native.cubin(variant),
        }

    def __getitem__(self, stage: str) -> Any:
        return self._makers[stage]()

    def __contains__(self, stage: object) -> bool:
        return stage in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)


@functools.cache
def tool_folders() -> list[str]:
    """Where Python packages keep ptxas and NVRTC."""
    inside = ("nvidia/cu13/bin", "nvidia/cuda_nvcc/bin", "torch/bin", "nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib")
    return [f"{entry}/{folder}" for folder in inside for entry in sys.path if entry.endswith("-packages")]


class CompiledKernel:
    """A kernel, compiled for one set of argument types, constants and options, and for one device.

    `asm` maps "tile", "sched", "ptx" and "cubin" to the stages. None of them needs a GPU; the cubin needs ptxas.
    """

    def __init__(
        self, native: _core.Kernel, options: Options, relaunch: Callable[..., Any], variant: _core.Variant
    ) -> None:
        self._native, self._relaunch, self._variant = native, relaunch, variant
        self.options = options
        self.name = native.name
        self.asm = _Stages(native, variant)

    @property
    def device(self) -> str:
        """Where it runs: "cpu", "sim:sm_90" or "cuda:0"."""
        return self._native.device

    @property
    def hash(self) -> str:
        return self._native.key(self._variant)

    @property
    def folder(self) -> str:
        """Holds a file for each stage that has been made."""
        return self._native.folder(self._variant)

    @functools.cached_property
    def metadata(self) -> Any:
        """The options, and the plan's `threads`, bytes of `shared` memory, number of `guards`, and `notes`."""
        plan = self._native.plan(self._variant)
        return Metadata._make((self.name, self.hash, self.device, *plan, *self.options))

    @property
    def report(self) -> str:
        """What the assembler said."""
        return self._native.report(self._variant)

    @property
    def n_regs(self) -> int:
        return self._native.resources(self._variant)[0]

    @property
    def n_spills(self) -> int:
        """The 32-bit words of local memory that a thread takes."""
        return self._native.resources(self._variant)[1] // 4

    @functools.cached_property
    def plain(self) -> "CompiledKernel":
        """The variant without guards, which any launcher can call."""
        return CompiledKernel(self._native, self.options, self._relaunch, _core.Variant.PLAIN)

    @property
    def last_variant(self) -> str:
        """What the latest launch ran: "fast", or where guards failed, "without_maps" or "plain"."""
        return self._native.last_variant.name.lower()

    @property
    def line_counters(self) -> list[Counters]:
        """For each source line that the latest launch ran on the simulator."""
        return [Counters(*line) for line in self._native.last_counters()]

    @property
    def counters(self) -> Counters:
        """The sums of `line_counters`."""
        lines = self.line_counters
        return Counters("", 0, *(sum(getattr(line, name) for line in lines) for name in Counters._fields[2:]))

    def _init_handles(self) -> None:
        """Assembles and loads the kernel now, and raises OutOfResources if it does not fit."""
        self._native.prepare(self._variant)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        """Launches with this kernel's options. Arguments that it was not specialized for select other code."""
        return functools.partial(self._relaunch, grid)

    def __repr__(self) -> str:
        return f"<kernel {self.name} compiled for {self.device}>"
