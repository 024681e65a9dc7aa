"""Block pointers."""

from __future__ import annotations

from typing import Any

from tegula.core.context import builder
from tegula.core.misuse import reject
from tegula.core.types import block_type, pointer_type
from tegula.language.blocked_arrays import BlockedArray, block_extents
from tegula.language.defining import as_tuple, builtin


def _kept(old: Any, new: Any) -> Any:
    """Loops and branches tell by a tensor's identity that they need not carry it."""
    return old if builder().are_same(old, new) else new


class block_pointer(BlockedArray):
    """Its methods `load` and `store` are the functions of `memory.py`."""

    PARTS = ("base", "shape", "strides", "offsets")

    def __init__(self, base: Any, shape: Any, strides: Any, offsets: Any, block_shape: tuple[int, ...]) -> None:
        self.base, self.shape, self.strides, self.offsets, self.block_shape = base, shape, strides, offsets, block_shape

    @property
    def dtype(self) -> pointer_type:
        return pointer_type(block_type(self.element_ty, self.block_shape))

    type = dtype

    def advance(self, offsets: Any) -> Any:
        return advance(self, offsets)


@builtin
def make_block_ptr(base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any) -> Any:
    """A pointer to the block at `offsets` of the array with that `base`, `shape` and `strides` (in elements).

    `load` and `store` take it, and test the axes in their `boundary_check`. Offsets are 32-bit. `order` lists the axes
    from the fastest to the slowest; the compiler finds that from the strides.
    """
    block_shape = block_extents(block_shape)
    geometry = map(as_tuple, (shape, strides, offsets, block_shape, order))
    start, shape, strides, offsets = builder().make_block_pointer(base, *geometry)
    return block_pointer(_kept(base, start), shape, strides, offsets, block_shape)


@builtin
def advance(base: Any, offsets: Any) -> Any:
    """A new block pointer, moved by that many elements along each axis."""
    if not isinstance(base, block_pointer):
        reject("a block pointer", base)
    *_, moved = builder().advance(base, as_tuple(offsets))
    return block_pointer(base.base, base.shape, base.strides, tuple(map(_kept, base.offsets, moved)), base.block_shape)
