"""The exceptions that Tegula raises. A message names the user's file and line, and the cause."""

from typing import Any


class TegulaError(Exception):
    """The base of all of them."""


class CompilationError(TegulaError):
    """The kernel's source is wrong."""


class CompileTimeAssertionFailure(CompilationError):
    """A `tl.static_assert` does not hold."""


class UnsupportedLanguageConstruct(CompilationError):
    """The kernel uses Python that has no meaning on a GPU."""


class LaunchError(TegulaError, TypeError, ValueError, KeyError, OverflowError):
    """The arguments, options or grid of a launch are wrong.

    It is each of the built-in exceptions that code written for Triton may catch around a launch.
    """

    __str__ = Exception.__str__  # KeyError's would quote the message


class ExecutionError(TegulaError, RuntimeError):
    """The kernel did something illegal while it ran on `cpu` or `sim`."""


class OutOfResources(TegulaError):
    """The kernel does not fit the GPU."""

    def __init__(self, required: int, limit: int, name: str, message: str | None = None) -> None:
        super().__init__(message or f"out of {name}: the kernel needs {required} and the GPU has {limit}")
        self.required, self.limit, self.name = required, limit, name

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.required, self.limit, self.name, str(self))


class PTXASError(TegulaError):
    """ptxas, the driver or the simulator refused the kernel's PTX."""


class DriverError(TegulaError, RuntimeError):
    """The CUDA driver is missing or failed."""


class AutotunerError(TegulaError):
    """No configuration is left to choose from."""


class InternalError(TegulaError, RuntimeError):
    """A bug in Tegula."""
