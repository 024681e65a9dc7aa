"""What an export's launch function takes: its C parameters, what each signature promises of them, and the grid."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple

from tegula.core.constants import unwrap
from tegula.core.types import str_to_ty
from tegula.errors import LaunchError
from tegula.frontend import Argument, Constant, Descriptor, Group, One, Runtime
from tegula.runtime.caller import usage_error
from tegula.runtime.descriptors import ALIGNMENT

_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "div", ast.Mod: "rem"}


class Parameter(NamedTuple):
    name: str
    type_name: str
    divisor: int = 1  # 0 where it must equal 1

    @property
    def is_integer(self) -> bool:
        return self.type_name[0] in "iu"

    @property
    def c_type(self) -> str:
        if self.type_name.startswith("*"):
            return "CUdeviceptr"
        dtype = str_to_ty(self.type_name)
        if not self.is_integer:
            return "double" if dtype.primitive_bitwidth == 64 else "float"
        bits = dtype.primitive_bitwidth
        return "bool" if bits == 1 else f"{'u' * dtype.is_int_unsigned()}int{bits}_t"


def parameters_of(name: str, argument: Argument) -> Iterator[Parameter]:
    """In the order in which the front end declares them."""
    if isinstance(argument, Runtime):
        yield Parameter(name, *argument)
    elif isinstance(argument, One):
        yield Parameter(name, argument.type_name, 0)
    elif isinstance(argument, Group):
        for index, item in enumerate(argument.items):
            yield from parameters_of(f"{name}_{index}", item)
    elif isinstance(argument, Descriptor):
        yield Parameter(name, f"*{argument.element_type}", ALIGNMENT)
        for axis, divisor in enumerate(argument.extent_divisors):
            yield Parameter(f"{name}_shape{axis}", "i32", divisor)
        unit = ALIGNMENT // max(1, str_to_ty(argument.element_type).itemsize)
        yield from (Parameter(f"{name}_stride{axis}", "i64", unit) for axis in range(argument.rank - 1))


class Grid:
    """A grid such as `cdiv(M, BM), batch`, as the terms of a launch plan. A name of its own becomes a parameter."""

    def __init__(self, text: str | None, arguments: dict[str, Argument]) -> None:
        self._arguments, self._starts, self.parameters = arguments, dict[str, int](), list[Parameter]()
        for name, argument in arguments.items():
            self._starts[name] = len(self.parameters)
            self.parameters += parameters_of(name, argument)
        self.passed = list(self.parameters)
        self.text = text = text or ", ".join(self._default_name(f"grid_{axis}") for axis in "xyz")
        self.terms: list[dict[str, Any]] = []
        try:
            tree = ast.parse(text.strip(), mode="eval").body
        except SyntaxError:
            raise self._refusal(text) from None
        axes = tree.elts if isinstance(tree, ast.Tuple) else [tree]
        if not 1 <= len(axes) <= 3:
            raise usage_error(f"the grid `{text}` has {len(axes)} axes", "give one to three")
        self.extents = [self._term_of(axis) for axis in (*axes, ast.Constant(1), ast.Constant(1))[:3]]

    @staticmethod
    def _refusal(text: str) -> LaunchError:
        return usage_error(f"a grid cannot hold `{text}`", "use integers, their names, + - * // %, cdiv, min and max")

    def _default_name(self, name: str) -> str:
        """A kernel may have a pointer that is called `grid_x`."""
        argument = self._arguments.get(name)
        if isinstance(argument, Constant):
            is_usable = isinstance(unwrap(argument.value), int)
        else:
            is_usable = argument is None or (isinstance(argument, (Runtime, One)) and argument.type_name[0] in "iu")
        return name if is_usable else self._default_name(f"{name}_")

    def _add(self, kind: str, a: int, b: int = 0) -> int:
        self.terms.append({"kind": kind, "a": a, "b": b, "bits": 64})
        return len(self.terms) - 1

    def _number(self, value: Any, text: str) -> int:
        if not isinstance(value, int) or abs(value) >= 1 << 63:
            raise self._refusal(text)
        return self._add("range", int(value), int(value))

    def _named(self, name: str) -> int:
        if isinstance(constant := self._arguments.get(name), Constant):
            return self._number(unwrap(constant.value), name)
        if name not in (*self._arguments, *(parameter.name for parameter in self.parameters)):
            self.parameters.append(Parameter(name, "i64"))
        places = [i for i, parameter in enumerate(self.parameters) if parameter.name == name and parameter.is_integer]
        if isinstance(self._arguments.get(name), (Runtime, One)):  # rather than an item of a tuple, like `pair_0`
            places = [i for i in places if i == self._starts[name]]
        if len(places) > 1:
            raise usage_error(f"in the grid, `{name}` could mean an item of either of two parameters", "rename one")
        if not places:
            raise self._refusal(name)
        return self._add("argument", places[0])

    def _term_of(self, node: ast.expr) -> int:
        match node:
            case ast.Constant(value):
                return self._number(value, ast.unparse(node))
            case ast.Name(name):
                return self._named(name)
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return self._add(_OPERATORS[type(operator)], self._term_of(left), self._term_of(right))
            case ast.Call(ast.Name("min" | "max" as kind), [left, right], []):
                return self._add(kind, self._term_of(left), self._term_of(right))
            case ast.Call(ast.Name("cdiv") | ast.Attribute(attr="cdiv"), [left, right], []):
                dividend, divisor = self._term_of(left), self._term_of(right)
                raised = self._add("add", dividend, self._add("sub", divisor, self._add("range", 1, 1)))
                return self._add("div", raised, divisor)
        raise self._refusal(ast.unparse(node))
