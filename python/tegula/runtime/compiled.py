"""What a launch returns: one compiled form of a kernel, to look into."""

import functools
import os
import sys
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from tegula import _core
from tegula.errors import LaunchError, PTXASError
from tegula.lazy import cached_property
from tegula.runtime.options import Options

Metadata: Any = namedtuple(  # type: ignore[misc]
    "Metadata", ["name", "hash", "device", "target", "threads", "shared", "guards", "notes", *Options._fields]
)

_TRITONS_STAGES = {"source": "tile", "ttir": "tile", "ttgir": "sched"}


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


def disassemble(cubin: bytes, *flags: str) -> str:
    import shutil
    import subprocess
    import tempfile

    folders = [os.environ.get("PATH", ""), "/usr/local/cuda/bin", *tool_folders()]
    tool = shutil.which("nvdisasm", path=os.pathsep.join(folders))
    if tool is None:
        raise PTXASError("cannot find nvdisasm\nhelp: install the CUDA toolkit or the package nvidia-cuda-nvdisasm")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        return subprocess.run(
            [tool, "--print-code", *flags, file.name], check=True, capture_output=True, text=True
        ).stdout


class _Stages(Mapping[str, Any]):
    """A kernel's stages by name. Each is made when it is first read. "sass" and Triton's names are not listed."""

    def __init__(self, native: _core.Kernel, variant: _core.Variant) -> None:
        self._makers: dict[str, Callable[[], Any]] = {
            "tile": native.tile,
            "sched": lambda: native.sched(variant),
            "ptx": lambda: native.ptx(variant),
            "cubin": lambda: native.cubin(variant),
        }

    def __getitem__(self, stage: str) -> Any:
        if stage == "sass":
            return disassemble(self["cubin"])
        return self._makers[_TRITONS_STAGES.get(stage, stage)]()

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


class Origin(Protocol):
    """What made a kernel: a launch, or a compilation ahead of time."""

    @property
    def native(self) -> _core.Kernel: ...

    def launch(self, grid: Any, *args: Any, stream: int | None = None) -> Any: ...

    def load(self) -> _core.Dispatcher:
        """Makes `native` that of the current device, and gives what launches with its options."""


class CompiledKernel:
    """A kernel, compiled for one set of argument types, constants and options, and for one device.

    `asm` maps "tile", "sched", "ptx" and "cubin" to the stages. None of them needs a GPU; the cubin needs ptxas.
    """

    # PyTorch sends a kernel between processes as its `__dict__`, so all that is native stays behind `_origin`.
    function = module = packed_metadata = None
    src: Any = None
    _objection = ""  # to handing `asm` to another launcher

    def __init__(
        self, origin: Origin, options: Options, variant: _core.Variant, launched: _core.Variant | None = None
    ) -> None:
        """It shows `variant`, but loads and gives the registers of `launched`, where that is another."""
        self._origin, self._variant = origin, variant
        self._launched = variant if launched is None else launched
        self.options = options
        self.name = origin.native.name

    @property
    def _native(self) -> _core.Kernel:
        return self._origin.native

    @property
    def asm(self) -> Mapping[str, Any]:
        if self._objection:
            raise LaunchError(self._objection)
        return _Stages(self._native, self._variant)

    @property
    def device(self) -> str:
        """Where it runs: "cpu", "sim:sm_90" or "cuda:0"."""
        return self._native.device

    @cached_property
    def hash(self) -> str:
        return self._native.key(self._variant)

    @property
    def folder(self) -> str:
        """Holds a file for each stage that has been made."""
        return self._native.folder(self._variant)

    @cached_property
    def metadata(self) -> Any:
        """The options, and the plan's `threads`, bytes of `shared` memory, number of `guards`, and `notes`."""
        from tegula.language.target_info import Target

        plan, target = self._native.plan(self._variant), Target("cuda", _core.properties_of(self.device)[0], 32)
        return Metadata._make((self.name, self.hash, self.device, target, *plan, *self.options))

    @property
    def report(self) -> str:
        """What the assembler said."""
        return self._native.report(self._variant)

    @cached_property
    def n_regs(self) -> int:
        return self._native.resources(self._launched)[0]

    @cached_property
    def n_spills(self) -> int:
        """The 32-bit words of local memory that a thread takes."""
        return self._native.resources(self._launched)[1] // 4

    @property
    def n_max_threads(self) -> int:
        """The code is for one size of block."""
        return self._native.plan(self._launched)[0]

    @cached_property
    def fast(self) -> "CompiledKernel":
        """The variant that a launch tries first."""
        return CompiledKernel(self._origin, self.options, _core.Variant.FAST)

    @cached_property
    def plain(self) -> "CompiledKernel":
        """The variant without guards, which any launcher can call."""
        return CompiledKernel(self._origin, self.options, _core.Variant.PLAIN)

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

    @cached_property
    def run(self) -> Callable[..., Any]:
        """Triton's launcher: `run(x, y, z, stream, *five_ignored, *args)`, with every parameter, constants too."""
        return self._origin.load().run

    def launch_metadata(self, grid: Any, stream: Any, *args: Any) -> None:
        """What Triton hands to its launch hooks. Tegula calls none."""

    def _init_handles(self) -> None:
        """Assembles and loads the kernel now, and raises OutOfResources if it does not fit."""
        self.run = self._origin.load().run
        self._native.prepare(self._launched)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        """Launches with this kernel's options. Arguments that it was not specialized for select other code."""
        return functools.partial(self._origin.launch, grid)

    def __repr__(self) -> str:
        return f"<kernel {self.name} compiled for {self.device}>"
