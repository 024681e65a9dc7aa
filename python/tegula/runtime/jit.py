"""`jit`, and the functions that it makes."""

import functools
import sys
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any, NamedTuple, overload

from tegula import _core
from tegula.frontend import BuildOptions, UsedGlobal, build_kernel
from tegula.frontend.function import NO_DEFAULT, DeviceFunction
from tegula.language.constants import constexpr
from tegula.runtime.arrays import Placeholder, is_dtype
from tegula.runtime.caller import launch_error
from tegula.runtime.compiled import CompiledKernel, tool_folders
from tegula.runtime.options import Options, resolve_options

_OPTION_NAMES = tuple(map(sys.intern, Options._fields))


class KernelInterface:
    """Whatever is launched as `kernel[grid](...)`."""

    arg_names: list[str]

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return functools.partial(self.run, grid=grid, warmup=False)

    def warmup(self, *args: Any, grid: Any, **kwargs: Any) -> Any:
        """Compiles without running. A dtype may stand for an aligned array."""
        return self.run(*args, grid=grid, warmup=True, **kwargs)


class _Parameter(NamedTuple):
    """A parameter as `_core.Dispatcher` reads it."""

    name: str
    defaults: tuple[Any, ...]  # none or one
    forced_type: str | None
    is_constant: bool
    specializes_one: bool
    specializes_alignment: bool


def _watched(used_globals: list[UsedGlobal]) -> list[UsedGlobal]:
    """The entries of dicts that must stay the very same objects for compiled code to hold."""
    watched = [UsedGlobal(name, scope[name], scope) for name, _, scope in used_globals if name in scope]
    boxes = [used.value for used in watched if isinstance(used.value, constexpr)]
    return watched + [UsedGlobal("value", box.value, vars(box)) for box in boxes]


class JITFunction(DeviceFunction, KernelInterface):
    """A function in the language. `function[grid](...)` launches it, and kernels can call it."""

    def __init__(
        self,
        fn: Callable[..., Any],
        version: Any = None,
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Callable[..., str] | None = None,
        launch_metadata: Callable[..., Any] | None = None,
    ) -> None:
        if not hasattr(fn, "__code__"):
            raise launch_error(f"jit takes a Python function, not a {type(fn).__name__}")
        super().__init__(fn)
        self.version, self.debug, self.noinline = version, debug, noinline
        self.repr, self.launch_metadata = repr, launch_metadata
        self.do_not_specialize = list(do_not_specialize or ())
        self.do_not_specialize_on_alignment = list(do_not_specialize_on_alignment or ())
        self.arg_names = list(fn.__code__.co_varnames[: fn.__code__.co_argcount + fn.__code__.co_kwonlyargcount])

    @property
    def src(self) -> str:
        """The source from `def` on."""
        return self.source.text

    def __getitem__(self, grid: Any) -> Callable[..., CompiledKernel]:
        # A bound method passes the grid along without copying the other arguments, but cannot hold None.
        return functools.partial(self._launch, None) if grid is None else MethodType(self._launch, grid)

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> CompiledKernel:
        if not warmup:
            return self._launch(grid, *args, **kwargs)
        constants = {parameter.name for parameter in self.source.parameters if parameter.is_constexpr}

        def stand_in(name: str, value: Any) -> Any:
            return Placeholder(value) if name not in constants and is_dtype(value) else value

        positional = [*map(stand_in, self.arg_names, args), *args[len(self.arg_names) :]]
        compiled = self._dispatcher.compile(*positional, **{name: stand_in(name, kwargs[name]) for name in kwargs})
        if compiled.device.startswith("cuda"):
            compiled._init_handles()
        return compiled

    @functools.cached_property
    def _launch(self) -> Callable[..., CompiledKernel]:
        return self._dispatcher.launch

    @functools.cached_property
    def _dispatcher(self) -> _core.Dispatcher:
        if self.source.rest_parameter:
            raise launch_error(f"{self.__name__} has *{self.source.rest_parameter}, so only kernels can call it")
        parameters = []
        for index, parameter in enumerate(self.source.parameters):
            names = (index, parameter.name)
            by_value = not any(name in self.do_not_specialize for name in names)
            by_alignment = by_value and not any(name in self.do_not_specialize_on_alignment for name in names)
            defaults = () if parameter.default is NO_DEFAULT else (parameter.default,)
            parameters.append(
                _Parameter(
                    parameter.name, defaults, parameter.forced_type, parameter.is_constexpr, by_value, by_alignment
                )
            )
        return _core.Dispatcher(self.__name__, tuple(parameters), _OPTION_NAMES, self._compile)

    def _compile(
        self, arguments: list[Any], given: dict[str, Any], device: str
    ) -> tuple[CompiledKernel, _core.Kernel, list[UsedGlobal]]:
        options = resolve_options(given, self.debug)
        meaning = BuildOptions(
            debug=options.debug,
            sanitize_overflow=options.sanitize_overflow,
            num_warps=options.num_warps,
            dot_precision=_core.setting("F32_DEFAULT") or None,
            capability=_core.properties_of(device)[0],
        )
        built = build_kernel(self, arguments, meaning)
        native = _core.compile_kernel(built.ir, options, device, tool_folders())
        relaunch = functools.partial(self._relaunch, given)
        return CompiledKernel(native, options, relaunch, _core.Variant.FAST), native, _watched(built.used_globals)

    def _relaunch(self, given: dict[str, Any], grid: Any, *args: Any, stream: int | None = None) -> CompiledKernel:
        # An option that is a parameter too counts as an option only when it is passed by name.
        shared = next((i for i, name in enumerate(self.arg_names) if name in given), len(args))
        keywords = {**given, **dict(zip(self.arg_names[shared:], args[shared:]))}
        if stream is None:
            return self._launch(grid, *args[:shared], **keywords)
        return self._dispatcher.launch_on(grid, stream, *args[:shared], **keywords)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_dispatcher", "_launch")}

    def __repr__(self) -> str:
        return f"JITFunction({self.__module__}:{self.__qualname__})"


@overload
def jit(fn: Callable[..., Any], **keywords: Any) -> JITFunction: ...
@overload
def jit(fn: None = None, **keywords: Any) -> Callable[[Callable[..., Any]], JITFunction]: ...
def jit(fn: Callable[..., Any] | None = None, **keywords: Any) -> Any:
    """Makes a function a kernel, which is compiled when it is launched with arguments of a new kind.

    `do_not_specialize` names or numbers the parameters for which no code may assume the value 1 or an alignment;
    `do_not_specialize_on_alignment` rules out only the second. `debug` turns assertions on.
    """
    return functools.partial(JITFunction, **keywords) if fn is None else JITFunction(fn, **keywords)
