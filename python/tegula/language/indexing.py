"""Subscripts of tensors."""

from __future__ import annotations

from typing import Any

from tegula.frontend.context import Misuse, builder, describe
from tegula.language.constants import normalize
from tegula.language.tensors import require, tensor
from tegula.language.types import int32


def _is_whole(item: Any) -> bool:
    return isinstance(item, slice) and item.start is None and item.stop is None and item.step is None


def _sliced(x: Any, axis: int, item: slice) -> Any:
    parts = normalize((item.start, item.stop, item.step))
    for part in parts:
        if part is not None and not isinstance(part, int):
            advice = "annotate the parameter or the assignment that it comes from with `: tl.constexpr`"
            raise Misuse(
                f"a slice needs compile-time integers, not {describe(part)}", advice * isinstance(part, tensor)
            )
    require(parts[2] != 0, "the step of a slice cannot be 0")
    positions = range(x.shape[axis])[slice(*parts)]
    spelled = ":".join("" if part is None else str(part) for part in parts).removesuffix(":" * (parts[2] is None))
    require(len(positions) > 0, f"the slice [{spelled}] of axis {axis} of {x} is empty")
    return builder().slice(x, axis, positions.start, positions.step, len(positions))


def _picked(x: Any, axis: int, index: Any) -> Any:
    """With an extent of 1 along the axis."""
    length = x.shape[axis]
    if isinstance(index, int) and not isinstance(index, bool):
        require(-length <= index < length, f"the index {index} is out of range for axis {axis} of {x}")
        return builder().slice(x, axis, index % length, 1, 1)
    if not isinstance(index, tensor) or index.shape or not index.dtype.is_int() or index.dtype.primitive_bitwidth == 1:
        message = f"a tensor is indexed with integer scalars, slices, `...` and None, not with {describe(index)}"
        raise Misuse(message, "pick elements by a block of indices with tl.gather")
    is_inside = (index >= -length * index.dtype.is_int_signed()) & (index < length)
    builder().check(is_inside, "the index is out of range", None)
    position = builder().where(index.to(int32) < 0, index.to(int32) + length, index.to(int32))
    return builder().gather(x, builder().broadcast_to(position, (*x.shape[:axis], 1, *x.shape[axis + 1 :])), axis)


def subscript(x: Any, items: list[Any]) -> Any:
    """As in Triton, a `:` beyond the last axis is ignored."""
    rank = len(x.shape)
    ellipses = [i for i, item in enumerate(items) if item is ...]
    require(len(ellipses) <= 1, "a subscript can have only one `...`")
    for i in ellipses:
        items[i : i + 1] = [slice(None)] * (rank + 1 - sum(item is not None for item in items))

    shape: list[int] = []
    axis = 0
    for item in items:
        if item is None:
            shape.append(1)
            continue
        if not _is_whole(item):
            require(axis < rank, f"{describe(x)} has no axis {axis} to index")
            x = _sliced(x, axis, item) if isinstance(item, slice) else _picked(x, axis, normalize(item))
        if isinstance(item, slice):
            shape += x.shape[axis : axis + 1]
        axis += 1
    return builder().reshape(x, shape + list(x.shape[axis:]))
