"""What a launch returns: one compiled form of a kernel, to look into."""

import functools
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from tegula import _core
from tegula.frontend import Argument
from tegula.lazy import cached_property
from tegula.runtime import hooks
from tegula.runtime.counters import Counters, total
from tegula.runtime.options import Options
from tegula.runtime.toolkit import disassemble

Metadata: Any = namedtuple(  # type: ignore[misc]
    "Metadata", ["name", "hash", "device", "target", "threads", "shared", "guards", "notes", *Options._fields]
)


class Stages(Mapping[str, Any]):
    """A kernel's stages by name. Each is made when it is first read. "plan" and "sass" are not listed."""

    def __init__(self, native: _core.Kernel, variant: str) -> None:
        self._plan: Callable[[], str] = lambda: native.choices(variant)
        self._makers: dict[str, Callable[[], Any]] = {
            "tile": native.tile,
            "sched": lambda: native.sched(variant),
            "ptx": lambda: native.ptx(variant),
            "cubin": lambda: native.cubin(variant),
        }

    def __getitem__(self, stage: str) -> Any:
        if stage == "sass":
            return disassemble(self["cubin"])
        return self._plan() if stage == "plan" else self._makers[stage]()

    def __contains__(self, stage: object) -> bool:
        return stage in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)


class Origin(Protocol):
    """What made a kernel: a launch, or a compilation ahead of time."""

    @property
    def native(self) -> _core.Kernel: ...

    @property
    def function(self) -> Any: ...

    @property
    def arguments(self) -> list[Argument]: ...

    def launch(self, grid: Any, *args: Any, stream: int | None = None) -> Any: ...

    def load(self) -> _core.Dispatcher:
        """Makes `native` that of the current device, and gives what launches with its options."""


def with_constants(origin: Origin, args: Sequence[Any]) -> tuple[Any, ...]:
    """Puts in the values that the kernel was compiled with, if `args` lacks exactly its `tl.constexpr` parameters."""
    params, rest = origin.function.params, iter(args)
    if len(args) != sum(not param.is_constexpr for param in params):
        return tuple(args)
    return tuple(built[0] if param.is_constexpr else next(rest) for param, built in zip(params, origin.arguments))


class KernelClass(type):
    """Lets the class below be given properties of its own, which `type` would not."""


class CompiledKernel(metaclass=KernelClass):
    """A kernel, compiled for one set of argument types, constants and options, and for one device.

    `asm` maps "tile", "sched", "ptx" and "cubin" to the stages. None of them needs a GPU; the cubin needs ptxas.
    `asm["plan"]` gives the choices of the schedule as text, and `asm["sass"]` the machine code.
    """

    # PyTorch sends a kernel between processes as its `__dict__`, so all that is native stays behind `_origin`.
    function = module = packed_metadata = None

    def __init__(self, origin: Origin, options: Options, variant: str, launched: str | None = None) -> None:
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
        return Stages(self._native, self._variant)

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
        from tegula.language.target_info import target_of

        plan, target = self._native.plan(self._variant), target_of(self.device)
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

    def _as(self, variant: str) -> "CompiledKernel":
        return CompiledKernel(self._origin, self.options, variant)

    @cached_property
    def fast(self) -> "CompiledKernel":
        """The variant that a launch tries first."""
        return self._as("fast")

    @cached_property
    def plain(self) -> "CompiledKernel":
        """The variant without guards, which any launcher can call."""
        return self._as("plain")

    @property
    def last_variant(self) -> str:
        """What the latest launch ran: "fast", or where guards failed, a name that says what it gave up."""
        return self._native.last_variant

    @property
    def last(self) -> "CompiledKernel":
        """The variant that the latest launch ran."""
        return self._as(self.last_variant)

    @property
    def line_counters(self) -> list[Counters]:
        """For each source line that the latest launch ran on the simulator."""
        return [Counters(*line) for line in self._native.last_counters()]

    @property
    def counters(self) -> Counters:
        """The sums of `line_counters`."""
        return total(self.line_counters)

    @cached_property
    def run(self) -> Callable[..., Any]:
        """Triton's launcher: `run(x, y, z, stream, _, _, launch, enter, exit, *args)`, with every parameter."""
        return self._launcher()

    def _launcher(self) -> Callable[..., Any]:
        direct = self._origin.load().run

        def with_hooks(*given: Any) -> Any:
            x, y, z, stream, _, _, launch, on_enter, on_exit, *args = given
            with hooks.around(launch or self.launch_metadata((x, y, z), stream, *args), on_enter, on_exit):
                return direct(*given)

        return _core.unless_given_hooks(direct, with_hooks)

    def _load(self) -> None:
        """Assembles and loads the kernel now, and raises OutOfResources if it does not fit."""
        self.run = self._launcher()
        self._native.prepare(self._launched)

    @property
    def _function(self) -> Any:
        return self._origin.function

    def launch_metadata(self, grid: Any, stream: int | None, *args: Any) -> hooks.LaunchMetadata:
        """What the launch hooks are given."""

        def facts() -> dict[str, Any]:
            named, describe = dict(zip(self._function.arg_names, args)), self._function.launch_metadata
            known = {"name": self.name, "function": None, "stream": stream or 0}
            return {**known, **describe(grid, self.metadata, named)} if describe else known

        return hooks.LaunchMetadata(facts)

    def _between_hooks(self, launch: Callable[[Any], Any], grid: Any, args: Sequence[Any], stream: int | None) -> Any:
        """Calls `launch(grid)`. `args` has a value for each parameter."""
        grid = grid(dict(zip(self._function.arg_names, args))) if callable(grid) else grid
        if stream is None and self.device.startswith("cuda"):
            passed = [value for value, param in zip(args, self._function.params) if not param.is_constexpr]
            stream = _core.stream_for(passed, int(self.device.partition(":")[2]))
        with hooks.around(self.launch_metadata(grid, stream, *args), hooks.launch.on_enter, hooks.launch.on_exit):
            return launch(grid)

    def _launch_with_hooks(self, grid: Any, *args: Any, stream: int | None = None) -> Any:
        args = with_constants(self._origin, args)
        return self._between_hooks(
            lambda extents: self._origin.launch(extents, *args, stream=stream), grid, args, stream
        )

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        """Launches with this kernel's options. Arguments that it was not specialized for select other code."""
        return functools.partial(_core.unless_hooked(self._origin.launch, self._launch_with_hooks, hooks.launch), grid)

    def __repr__(self) -> str:
        return f"<kernel {self.name} compiled for {self.device}>"
