"""Tensor descriptors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tegula.core import types
from tegula.core.context import builder
from tegula.core.misuse import WrongArgument, reject
from tegula.language.blocked_arrays import BlockedArray, block_extents
from tegula.language.defining import as_tuple, builtin
from tegula.language.value_types import tensor_descriptor_type, type_of


def _access(operation: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return operation(*arguments)
    except WrongArgument as error:
        raise error.of("a descriptor") from None


class tensor_descriptor(BlockedArray):
    """Describes an array in global memory, which is read and written a block at a time.

    It has `shape`, `strides`, `block_shape` and `dtype`. `load(offsets)` pads what lies outside the array, and
    `store(offsets, value)` and `atomic_add`, `atomic_min`, `atomic_max`, `atomic_and`, `atomic_or` and `atomic_xor`
    drop it. Offsets count elements, and the last is a multiple of 16 bytes. With a block of one row,
    `gather(x_offsets, y_offset)` and `scatter(value, x_offsets, y_offset)` access the rows that a block names.
    """

    PARTS = ("base", "shape", "strides")

    def __init__(
        self,
        base: Any,
        shape: Any,
        strides: Any,
        block_shape: tuple[int, ...],
        padding: str,
        round_f32_to_tf32: bool = False,
    ) -> None:
        self.base, self.shape, self.strides, self.block_shape, self.padding = base, shape, strides, block_shape, padding
        self.round_f32_to_tf32 = round_f32_to_tf32

    @property
    def type(self) -> tensor_descriptor_type:
        return tensor_descriptor_type(self.block_type, type_of(self.shape), type_of(self.strides))

    @property
    def dtype(self) -> types.dtype:
        return self.element_ty

    @property
    def block_type(self) -> types.block_type:
        return types.block_type(self.element_ty, self.block_shape)

    def _update(self, kind: str, offsets: Any, value: Any) -> None:
        _access(builder().descriptor_atomic, kind, self, as_tuple(offsets), value)

    def load(self, offsets: Any) -> Any:
        return _access(builder().descriptor_load, self, as_tuple(offsets))

    def store(self, offsets: Any, value: Any) -> None:
        _access(builder().descriptor_store, self, as_tuple(offsets), value)

    def gather(self, x_offsets: Any, y_offset: Any) -> Any:
        return _access(builder().descriptor_gather, self, x_offsets, y_offset)

    def scatter(self, value: Any, x_offsets: Any, y_offset: Any) -> None:
        _access(builder().descriptor_scatter, self, value, x_offsets, y_offset)

    def atomic_add(self, offsets: Any, value: Any) -> None:
        self._update("add", offsets, value)

    def atomic_min(self, offsets: Any, value: Any) -> None:
        self._update("min", offsets, value)

    def atomic_max(self, offsets: Any, value: Any) -> None:
        self._update("max", offsets, value)

    def atomic_and(self, offsets: Any, value: Any) -> None:
        self._update("and", offsets, value)

    def atomic_or(self, offsets: Any, value: Any) -> None:
        self._update("or", offsets, value)

    def atomic_xor(self, offsets: Any, value: Any) -> None:
        self._update("xor", offsets, value)


@builtin
def make_tensor_descriptor(base: Any, shape: Any, strides: Any, block_shape: Any, padding_option: str = "zero") -> Any:
    """A `tensor_descriptor` of the array with that `base`, `shape` and `strides` (in elements), of rank 1 to 5.

    The last stride is the constant 1. The base, the other strides and the block's rows are multiples of 16 bytes.
    `padding_option` is "zero" or "nan".
    """
    block = block_extents(block_shape)
    base, shape, strides = builder().make_descriptor(base, as_tuple(shape), as_tuple(strides), block, padding_option)
    return tensor_descriptor(base, shape, strides, block, padding_option)


@builtin
def load_tensor_descriptor(desc: Any, offsets: Any) -> Any:
    """The same as `desc.load(offsets)`."""
    if not isinstance(desc, tensor_descriptor):
        reject("a tensor descriptor", desc)
    return desc.load(offsets)


@builtin
def store_tensor_descriptor(desc: Any, offsets: Any, value: Any) -> None:
    """The same as `desc.store(offsets, value)`."""
    if not isinstance(desc, tensor_descriptor):
        reject("a tensor descriptor", desc)
    desc.store(offsets, value)
