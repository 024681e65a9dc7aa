"""The state of one inlined call: its names, and how far its control flow has got."""

from __future__ import annotations

import ast
import os
import types
from typing import Any, NamedTuple

from tegula.frontend.context import Misuse
from tegula.frontend.function import ConstexprFunction, DeviceFunction
from tegula.language.constants import constexpr

Names = dict[str, Any]

# How a path through the code stands.
LIVE, CONTINUE, BREAK, RETURN = range(4)
ONLY_LIVE = frozenset({LIVE})

# These travel among a path's names, so that they merge and are carried as variables are.
EXIT = "$exit"  # one of the four above; a tensor where that depends on the path taken
RESULT = "$result"


class Undefined(NamedTuple):
    """Stands for a name that may not be read here."""

    reason: str
    advice: str = ""


class Path(NamedTuple):
    names: Names
    exits: frozenset[int]  # what EXIT can be


class OpenBranch(NamedTuple):
    """An `if` of which one arm has left. What follows is built inside the other arm, until the scope ends."""

    left: Path
    continues_in_then: bool
    before: Names


class Frame:
    def __init__(self, function: DeviceFunction, caller: Frame | None, call_place: Any, names: Names) -> None:
        self.function, self.caller, self.call_place = function, caller, call_place
        self.names, self.exits = names, ONLY_LIVE
        self.borrowed = frozenset(names)  # the arguments of a call; a kernel's own come later
        names[EXIT] = LIVE
        self.open_branches: list[OpenBranch] = []
        self.outliving: Names | None = None  # the names that outlast the innermost loop; None: all of them
        self.enclosing: Frame | None = None  # where a lambda or a nested def was written
        self.depth: int = caller.depth + 1 if caller else 0
        # The function of `tl` that the user called, if this frame is part of one.
        self.library_entry: str | None = None
        if function.is_library:
            self.library_entry = (caller and caller.library_entry) or function.__name__

    def is_recursive(self) -> bool:
        outer = self.caller
        while outer and outer.function is not self.function:
            outer = outer.caller
        return outer is not None

    @property
    def path(self) -> Path:
        return Path(self.names, self.exits)

    @path.setter
    def path(self, path: Path) -> None:
        self.names, self.exits = path


class LocalFunction:
    """A lambda, or a def inside a kernel."""

    def __init__(self, node: ast.Lambda | ast.FunctionDef, frame: Frame, defaults: Names) -> None:
        self.node, self.frame, self.defaults = node, frame, defaults
        self.__name__ = getattr(node, "name", "lambda")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from tegula.frontend.context import current

        return current().inline_local(self, args, kwargs)


_CODE = (types.ModuleType, types.BuiltinFunctionType, type, DeviceFunction, ConstexprFunction)


def is_code(value: Any) -> bool:
    return isinstance(value, _CODE) or hasattr(value, "__triton_builtin__")


def _is_fixed(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_fixed, value))
    if value is None or isinstance(value, constexpr) or is_code(value):
        return True
    return str(getattr(value, "__module__", "")).partition(".")[0] in ("tegula", "triton")


def check_global(name: str, value: Any) -> None:
    """A plain global is refused, because changing it later would not change the compiled kernel."""
    setting = "ALLOW_NON_CONSTEXPR_GLOBALS"
    if _is_fixed(value) or os.environ.get(f"TEGULA_{setting}", os.environ.get(f"TRITON_{setting}")) == "1":
        return
    if callable(value):
        advice = "decorate it with @tegula.jit, or with @tegula.constexpr_function to run it at compile time"
        raise Misuse(f"a kernel cannot call the plain Python function `{name}`", advice)
    advice = f"define it as `{name} = tl.constexpr(...)`, or pass it as an argument"
    raise Misuse(f"a kernel cannot read the global `{name}`, which is not a constexpr", advice)


def closure_of(fn: Any, name: str) -> Any:
    try:
        return fn.__closure__[fn.__code__.co_freevars.index(name)].cell_contents
    except ValueError:
        raise Misuse(f"`{name}` is not defined yet in the enclosing function") from None


def suggestion(name: str, known: list[str]) -> str:
    import difflib

    close = difflib.get_close_matches(name, [each for each in known if each.isidentifier()], n=1)
    return f"did you mean `{close[0]}`?" if close else ""
