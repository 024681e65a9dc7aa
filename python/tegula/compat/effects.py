"""Tells PyTorch which arguments a kernel reads and writes, in the form of the IR that it expects to walk.

That IR is one function, with a `tt.load` for each parameter that may be read and a `tt.store` for each written.
PyTorch takes a single `tt.store` for the one `tl.store` in the kernel's text, and may paste a later operation into it.
So there are two unless that is true.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from tegula import _core
from tegula.frontend import Argument, Constant, Descriptor, Runtime

_WRITE = re.compile(r"^\s*(?:%.*? = )?(\w*store|\w*atomic\w*|asm) .*?(?:@(\d+))?$", re.MULTILINE)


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


def _is_one_own_store(ir: _core.Function) -> bool:
    """Whether all that the kernel writes is one plain store, outside any function that it calls."""
    text = ir.text(True)
    writes = [write for write in _WRITE.finditer(text) if write[1] != "asm" or " pure=1" not in write[0]]
    if len(writes) != 1 or writes[0][1] != "store" or "descriptor=" in writes[0][0]:
        return False
    return not re.search(rf" @{writes[0][2]} \d+:\d+ from @", text)


class Module:
    """`leaves` pairs each leaf as PyTorch declared it with the one that was built, since the two number them apart."""

    def __init__(self, src: Any, ir: _core.Function, leaves: list[tuple[Argument, Argument]]) -> None:
        self.src, self._ir, self._leaves = src, ir, leaves

    def __str__(self) -> str:
        return str(self._ir)

    def verify(self) -> bool:
        return True

    def walk(self, visit: Callable[[Any], None]) -> None:
        for operation in self._operations():
            visit(operation)

    def _operations(self) -> list[_Operation]:
        effects, place, stores = _core.memory_effects(self._ir), 0, 1 if _is_one_own_store(self._ir) else 2
        body, operations = _Block(), []
        for declared, built in self._leaves:
            if not isinstance(declared, Constant):
                is_read, is_written = effects[place] if isinstance(built, (Runtime, Descriptor)) else (False, False)
                pointer = _Node()
                body.arguments += [pointer, *(_Node() for _ in range(2 * getattr(declared, "rank", 0)))]
                operations += [_Operation("tt.load", body, [pointer], [_Node()])] * is_read
                operations += [_Operation("tt.store", body, [pointer]) for _ in range(stores * is_written)]
            place += 2 * built.rank if isinstance(built, Descriptor) else isinstance(built, Runtime)
        whole = _Operation("tt.func", None, regions=[body.region], symbol=self.src.name)
        return [*operations, _Operation("tt.return", body), whole]
