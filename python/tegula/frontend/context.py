"""What the functions of `tl` share with the build that is running them."""

from __future__ import annotations

import _thread
from typing import TYPE_CHECKING, Any, NoReturn

from tegula.errors import CompilationError

if TYPE_CHECKING:
    from tegula.frontend.statements import Interpreter

MAKE_CONSTANT = "annotate the parameter or the assignment that it comes from with `: tl.constexpr`"


class _Active(_thread._local):
    interpreter: Interpreter | None = None


active = _Active()


def current(name: str = "a function of `tl`", advice: str = "") -> Interpreter:
    interpreter = active.interpreter
    if interpreter is None:
        raise CompilationError(f"error: {name} can only be called inside a kernel" + (advice and f"\nhelp: {advice}"))
    return interpreter


def builder() -> Any:
    """The `_core.KernelBuilder` of the running build."""
    return current().builder


class Misuse(Exception):
    """A mistake in a kernel. The build adds the place, and raises it as `kind`."""

    def __init__(self, message: str, advice: str = "", kind: type[CompilationError] = CompilationError) -> None:
        super().__init__(message)
        self.advice, self.kind = advice, kind


class WrongArgument(Misuse):
    """An argument of the wrong kind, for an operation that its catcher names."""

    def of(self, operation: str) -> Misuse:
        return Misuse(f"{operation} {self}", self.advice)


def describe(value: Any) -> str:
    """Any value, for a message."""
    from tegula.language.tensors import tensor
    from tegula.language.types import dtype

    if isinstance(value, tensor):
        return f"a run-time {value}"
    if isinstance(value, dtype):
        return f"the dtype {value}"
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    if callable(value) and hasattr(value, "__name__"):
        return f"the function {value.__name__}"
    return repr(value)


def reject(expected: str, given: Any) -> NoReturn:
    from tegula.language.tensors import tensor

    advice = MAKE_CONSTANT if isinstance(given, tensor) and "compile-time" in expected else ""
    raise WrongArgument(f"expects {expected}, not {describe(given)}", advice)


class OverflowUnchecked:
    """Within this context, integer arithmetic wraps even in a debug build."""

    def __enter__(self) -> None:
        self.was_checked = builder().checks_overflow
        builder().checks_overflow = False

    def __exit__(self, *exception: object) -> None:
        builder().checks_overflow = self.was_checked


def suggestion(name: str, known: list[str]) -> str:
    import difflib

    close = difflib.get_close_matches(name, [each for each in known if each.isidentifier()], n=1)
    return f"did you mean `{close[0]}`?" if close else ""
