"""One build of a kernel: its parameters go in, and IR or an error that names the user's line comes out."""

from __future__ import annotations

import functools
from typing import Any

from tegula.core.constants import normalize, tuple_like
from tegula.core.context import Build, Dependencies, active
from tegula.core.functions import DeviceFunction
from tegula.core.misuse import Misuse, WrongArgument
from tegula.core.types import str_to_ty
from tegula.errors import CompilationError, TegulaError
from tegula.frontend.arguments import Argument, Constant, Descriptor, Group, One, Runtime
from tegula.frontend.calls import inline, run_function
from tegula.frontend.syntax import VISITORS
from tegula.frontend.walker import Walker
from tegula.language.descriptors import tensor_descriptor

_MAX_REPORT_LINES = 40


def _declare_descriptor(builder: Any, name: str, argument: Descriptor) -> tensor_descriptor:
    element, block_shape = str_to_ty(argument.element_type), normalize(argument.block_shape)
    divisors, options = argument.extent_divisors or (1,) * argument.rank, (argument.padding, argument.rounds_to_tf32)
    base, shape, strides = builder.descriptor_parameter(name, element, block_shape, divisors, *options)
    return tensor_descriptor(base, shape, strides, block_shape, *options)


def _declare(builder: Any, name: str, argument: Argument, is_read_only: bool) -> Any:
    if isinstance(argument, Constant):
        return normalize(argument.value)
    if isinstance(argument, One):
        return 1 if argument.type_name == "i32" else builder.cast(1, str_to_ty(argument.type_name), None)
    if isinstance(argument, Runtime):
        declared = str_to_ty(argument.type_name)
        return builder.parameter(name, declared, argument.divisor, is_read_only or declared.is_const())
    if isinstance(argument, Group):
        items = [_declare(builder, f"{name}_{i}", item, is_read_only) for i, item in enumerate(argument.items)]
        return tuple_like(argument.tuple_type, items)
    return _declare_descriptor(builder, name, argument)


def _explain(error: Exception, walker: Walker) -> CompilationError:
    """The walker still stands where the error happened."""
    if isinstance(error, CompilationError):
        kind, report = type(error), str(error)
    else:
        kind = error.kind if isinstance(error, Misuse) else CompilationError
        message = str(error) if isinstance(error, Misuse) else f"{type(error).__name__}: {error}"
        report = walker.builder.place.describe("error", message.encode(errors="backslashreplace").decode())

    lines = report.splitlines()
    if len(lines) > _MAX_REPORT_LINES:
        lines[_MAX_REPORT_LINES - 10 : -9] = ["..."]
    library_function = walker.frame.library_entry
    if library_function and f"tl.{library_function}" not in lines[0]:
        lines.append(f"note: while compiling tl.{library_function}")
    if isinstance(error, Misuse) and error.advice:
        lines.append(f"help: {error.advice}")
    return kind("\n".join(lines))


def build(function: DeviceFunction, arguments: list[Argument], options: Any) -> tuple[Any, Dependencies]:
    walker = Walker(function, options, VISITORS)
    outer = active.build
    active.build = Build(walker.builder, options, walker.version, functools.partial(inline, walker))
    try:
        for parameter, argument in zip(function.source.parameters, arguments, strict=True):
            try:
                value = _declare(walker.builder, parameter.name, argument, parameter.is_const)
            except WrongArgument as error:
                raise error.of(f"the parameter `{parameter.name}`") from None
            walker.frame.names[parameter.name] = walker.outside.constant(value)
        walker.outside.enter(function)
        run_function(walker, function.source.tree)
        return walker.builder.finish(), walker.outside.dependencies()
    except (CompilationError, Misuse) as error:
        raise _explain(error, walker) from None
    except TegulaError:
        raise
    except Exception as error:  # from the Python that a kernel runs at compile time
        raise _explain(error, walker) from error
    finally:
        active.build = outer
