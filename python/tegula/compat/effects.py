"""Tells PyTorch which arguments a kernel reads and writes, in the form of the IR that it expects to walk.

That IR is one function, with a `tt.load` for each parameter that may be read and a `tt.store` for each written.
"""

from collections.abc import Callable, Sequence
from typing import Any

from tegula import _core
from tegula.frontend import Argument, Constant, Descriptor, Runtime, build_kernel


class _Node:
    def id(self) -> int:
        return id(self)


class _Block(_Node):
    def __init__(self) -> None:
        self.arguments: list[_Node] = []
        self.region = _Node()

    def get_num_arguments(self) -> int:
        return len(self.arguments)

    def get_argument(self, i: int) -> _Node:
        return self.arguments[i]

    def get_parent(self) -> _Node:
        return self.region


class _Operation:
    def __init__(
        self,
        name: str,
        block: _Block | None,
        operands: Sequence[_Node] = (),
        results: Sequence[_Node] = (),
        regions: Sequence[_Node] = (),
        symbol: str = "",
    ) -> None:
        self.get_name, self.get_block, self.get_str_attr = lambda: name, lambda: block, lambda _: symbol
        self.get_num_operands, self.get_operand = operands.__len__, operands.__getitem__
        self.get_num_results, self.get_result = results.__len__, results.__getitem__
        self.get_num_regions, self.get_region = regions.__len__, regions.__getitem__


class Module:
    def __init__(self, operations: list[_Operation]) -> None:
        self._operations = operations

    def verify(self) -> bool:
        return True

    def walk(self, visit: Callable[[Any], None]) -> None:
        for operation in self._operations:
            visit(operation)


def summarize(function: Any, arguments: list[Argument], leaves: list[tuple[Argument, Argument]]) -> Module:
    """`leaves` pairs each leaf as PyTorch declared it with that of `arguments`, since the two number them apart."""
    effects, place = _core.memory_effects(build_kernel(function, arguments).ir), 0
    body, operations = _Block(), []
    for declared, built in leaves:
        if not isinstance(declared, Constant):
            is_read, is_written = effects[place]
            pointer = _Node()
            body.arguments += [pointer, *(_Node() for _ in range(2 * getattr(declared, "rank", 0)))]
            if is_read:
                operations.append(_Operation("tt.load", body, [pointer], [_Node()]))
            if is_written:
                operations.append(_Operation("tt.store", body, [pointer]))
        place += 2 * built.rank if isinstance(built, Descriptor) else isinstance(built, Runtime)
    whole = _Operation("tt.func", None, regions=[body.region], symbol=function.__name__)
    return Module([*operations, _Operation("tt.return", body), whole])
