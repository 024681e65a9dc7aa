"""What a kernel reads from outside its source: which values it may, and which must stay for its code to hold."""

from __future__ import annotations

import enum
from types import BuiltinFunctionType, CellType, ModuleType
from typing import Any

from tegula.frontend import Dependency
from tegula.frontend.context import Misuse
from tegula.frontend.function import ConstexprFunction, DeviceFunction
from tegula.language.constants import constexpr
from tegula.settings import flag

MISSING: Any = object()

_CODE = (ModuleType, BuiltinFunctionType, type, DeviceFunction, ConstexprFunction)
_OURS = ("tegula", "triton")
_STEADY = (*_OURS, "math")


def _package_of(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(name).partition(".")[0]


def _is_fixed(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_fixed, value))
    is_code = isinstance(value, _CODE) or hasattr(value, "__triton_builtin__")
    return value is None or is_code or _package_of(value) in _OURS


def _check_global(name: str, value: Any) -> None:
    """A plain global is refused, as in Triton: it looks like a variable, but would be compiled as a constant."""
    if _is_fixed(value) or flag("ALLOW_NON_CONSTEXPR_GLOBALS"):
        return
    if callable(value):
        advice = "decorate it with @tegula.jit, or with @tegula.constexpr_function to run it at compile time"
        raise Misuse(f"a kernel cannot call the plain Python function `{name}`", advice)
    advice = f"define it as `{name} = tl.constexpr(...)`, or pass it as an argument"
    raise Misuse(f"a kernel cannot read the global `{name}`, which is not a constexpr", advice)


def _contents(cell: CellType, name: str) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        raise Misuse(f"`{name}` is not defined yet in the enclosing function") from None


class Outside:
    """Reads globals, closures and attributes for one build. Each launch checks its `dependencies`, so they are few."""

    def __init__(self) -> None:
        self.dependencies: dict[tuple[int, str], Dependency] = {}

    def _depend(self, holder: Any, name: str, value: Any) -> None:
        if not (isinstance(value, ModuleType) and _package_of(value) in _STEADY):
            self.dependencies[id(holder), name] = Dependency(name, value, holder)
            self._depend_on_boxes(value)

    def _depend_on_boxes(self, value: Any) -> None:
        if isinstance(value, constexpr):
            self._depend(vars(value), "value", value.value)
        elif isinstance(value, tuple):
            for item in value:
                self._depend_on_boxes(item)

    def variable(self, function: DeviceFunction, name: str) -> Any:
        """One of the enclosing function's, or else of the module's; or MISSING."""
        fn: Any = function.fn
        if name in fn.__code__.co_freevars:
            holder, key = fn.__closure__[fn.__code__.co_freevars.index(name)], "cell_contents"
            value = _contents(holder, name)
        else:
            holder, key = fn.__globals__, name
            value = holder.get(name, MISSING)
        if value is not MISSING and not function.is_library:
            _check_global(name, value)
            self._depend(holder, key, value)
        return value

    def attribute(self, owner: Any, name: str) -> Any:
        """Or MISSING."""
        value = getattr(owner, name, MISSING)
        kind = owner if isinstance(owner, (ModuleType, type)) else type(owner)
        is_steady = _package_of(kind) in _STEADY or isinstance(owner, (dict, tuple, enum.Enum, enum.EnumMeta))
        # What is made anew at each reading, as a bound method is, cannot be told from a change.
        if value is not MISSING and not is_steady and getattr(owner, name, MISSING) is value:
            self._depend(owner, name, value)
        return value
