"""Tensor descriptors made on the host."""

import operator
from collections.abc import Sequence
from typing import Any

from tegula.runtime.arrays import describe, element_bytes
from tegula.runtime.caller import launch_error

_MAX_RANK = 5
ALIGNMENT = 16  # bytes


class TensorDescriptor:
    """An array that a kernel loads and stores in blocks of `block_shape`. Reads outside `shape` give the padding.

    Strides count elements, and the last must be 1. The base and the other strides must be multiples of 16 bytes.
    With `round_f32_to_tf32`, loads round fp32 to 10 bits of mantissa, with ties to even. The fields may be changed
    between launches.
    """

    def __init__(
        self,
        base: Any,
        shape: Sequence[int],
        strides: Sequence[int],
        block_shape: Sequence[int],
        padding: str = "zero",
        round_f32_to_tf32: bool = False,
    ) -> None:
        self.base, self.padding, self.round_f32_to_tf32 = base, padding, round_f32_to_tf32
        self.shape, self.strides, self.block_shape = list(shape), list(strides), list(block_shape)
        self.checked_fields()
        view = describe(base, "the base of a descriptor")
        if view is None:
            raise launch_error(f"the base of a descriptor must be an array, not a {type(base).__name__}")
        size = element_bytes(view.type_name)
        if view.pointer % ALIGNMENT or any(stride * size % ALIGNMENT for stride in self.strides[:-1]):
            raise launch_error("a descriptor's base, and its strides but the last, must be multiples of 16 bytes")
        if padding == "nan" and view.type_name[0] in "iu":
            raise launch_error("only floats can be padded with NaN")
        if round_f32_to_tf32 and view.type_name != "fp32":
            raise launch_error(f"round_f32_to_tf32 needs an array of fp32, not of {view.type_name}")

    @staticmethod
    def from_tensor(
        tensor: Any, block_shape: Sequence[int], padding: str = "zero", round_f32_to_tf32: bool = False
    ) -> "TensorDescriptor":
        """A descriptor of the whole of a PyTorch tensor, or of an array with NumPy's attributes."""
        strides = tensor.stride() if hasattr(tensor, "stride") else [s // tensor.itemsize for s in tensor.strides]
        return TensorDescriptor(tensor, tensor.shape, strides, block_shape, padding, round_f32_to_tf32)

    def checked_fields(self) -> tuple[Any, tuple[int, ...], tuple[int, ...], tuple[int, ...], str]:
        """The base, shape, strides, block shape and padding, as a launch passes them."""
        shape, strides, block = (tuple(map(operator.index, x)) for x in (self.shape, self.strides, self.block_shape))
        if not 1 <= len(shape) <= _MAX_RANK or not len(shape) == len(strides) == len(block):
            raise launch_error(f"a descriptor's shape, strides and block need one rank, from 1 to {_MAX_RANK}")
        if min(shape + block) < 1 or max(shape) >= 1 << 31:
            raise launch_error(f"a descriptor's extents must be positive 32-bit integers, unlike {shape} by {block}")
        if strides[-1] != 1:
            raise launch_error(f"a descriptor's last stride must be 1, not {strides[-1]}")
        if self.padding not in ("zero", "nan"):
            raise launch_error(f"a descriptor's padding is 'zero' or 'nan', not {self.padding!r}")
        return self.base, shape, strides, block, self.padding

    def __repr__(self) -> str:
        return f"TensorDescriptor(shape={self.shape}, strides={self.strides}, block_shape={self.block_shape})"
