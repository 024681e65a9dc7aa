"""Checks a product's operands, brings them into a form that loads fast, and launches the model's choice."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tegula.ops import arrays, model
from tegula.ops.arrays import FLOATS, Array, require
from tegula.ops.kernels import matmul as kernels
from tegula.ops.model import LINE_BYTES, Plan, Product

FP8 = ("float8_e4m3fn", "float8_e5m2")
ACTIVATIONS = (None, "relu", "gelu", "gelu_tanh", "silu")
PRECISIONS = ("tf32", "ieee")

_REPACK_BLOCK = 64
_JOINED_AT_ONCE = 512  # elements, for each program

Matrix = tuple[Array, tuple[Any, Any, Any]]  # as the kernels take it


class Launch(NamedTuple):
    kernel: Any
    grid: tuple[int, ...]
    arguments: tuple[Any, ...]
    options: dict[str, int]


def _cdiv(x: int, y: int) -> int:
    return -(-x // y)


def _batches(a: Array, b: Array) -> tuple[int, ...]:
    rank = max(a.ndim, b.ndim)
    pairs = list(zip(*((1,) * (rank - x.ndim) + tuple(x.shape[:-2]) for x in (a, b))))
    message = "matmul cannot broadcast the batches of {} and {}"
    require(all(x == y or x == 1 or y == 1 for x, y in pairs), message, a.shape, b.shape)
    return tuple(y if x == 1 else x for x, y in pairs)


def _check_scale(name: str, scale: Array, *shapes: tuple[int, ...]) -> None:
    arrays.require_dtype("matmul", name, scale, FLOATS)
    if scale is not None and math.prod(scale.shape) != 1:
        message = "matmul takes {} of one element or of shape {}, not {}"
        require(any(tuple(scale.shape) == shape for shape in shapes), message, name, shapes[0], scale.shape)


def describe_result(
    a: Array, b: Array, bias: Array, scale_a: Array, scale_b: Array, factor: float | None,
    activation: str | None, out_dtype: str | None, precision: str,
) -> tuple[tuple[int, ...], str]:  # fmt: skip
    """Checks the arguments, and gives the result's shape and dtype."""
    require(a.ndim >= 2 and b.ndim >= 2, "matmul cannot multiply {} by {}", a.shape, b.shape)
    require(a.shape[-1] == b.shape[-2], "matmul cannot multiply {} by {}", a.shape, b.shape)
    arrays.require_dtype("matmul", "a", a, (*FLOATS, *FP8, "int8"))
    dtype, other, n = arrays.dtype_of(a), arrays.dtype_of(b), b.shape[-1]
    require(dtype == other or (dtype in FP8 and other in FP8), "matmul cannot multiply {} by {}", dtype, other)
    require(activation in ACTIVATIONS, "matmul has the activations {}, but not {!r}", ACTIVATIONS[1:], activation)
    require(precision in PRECISIONS, "matmul has the precisions {}, but not {!r}", PRECISIONS, precision)
    _check_scale("scale_a", scale_a, (*a.shape[:-1], 1))
    _check_scale("scale_b", scale_b, (*b.shape[:-2], 1, n), (n,))

    is_whole = dtype == "int8" and scale_a is None and scale_b is None and factor is None
    if bias is not None:
        arrays.require_dtype("matmul", "a bias", bias, (*FLOATS, "int32"))
        require(bias.ndim == 1 and bias.shape[0] == n, "matmul takes a bias of shape {}, not {}", (n,), bias.shape)
        is_whole = is_whole and arrays.dtype_of(bias) == "int32"
    is_whole = is_whole and activation in (None, "relu")
    usual = "int32" if is_whole else "float32" if dtype == "int8" else "bfloat16" if dtype in FP8 else dtype
    results = (*FLOATS, "int32") if is_whole else FLOATS
    require((out_dtype or usual) in results, "this matmul can give {}, but not {}", results, out_dtype)
    return (*_batches(a, b), a.shape[-2], n), out_dtype or usual


def _stacked(x: Array, batches: tuple[int, ...]) -> Matrix:
    """With one axis for all batches. That copies only where no stride can serve."""
    if math.prod(x.shape[:-2]) == 1:
        return x, (None, *arrays.strides_of(x)[-2:])  # type: ignore[return-value]
    x = arrays.broadcast(x, (*batches, *x.shape[-2:])).reshape(math.prod(batches), *x.shape[-2:])
    by_batch, by_row, by_column = arrays.strides_of(x)
    return x, (by_batch or None, by_row, by_column)


def _line(x: Array, batches: tuple[int, ...]) -> Matrix | None:
    if x is None:
        return None
    x, (by_batch, by_row, by_column) = _stacked(x.reshape(1, -1) if x.ndim < 2 else x, batches)
    return x, (by_batch, by_row if x.shape[-2] > 1 else None, by_column if x.shape[-1] > 1 else None)


class _Operand:
    """Tensor cores load at full speed where one axis is contiguous and lines start at multiples of 16 bytes.

    That axis must be K, unless elements have 16 bits. Any other operand is copied first.
    """

    def __init__(self, matrix: Matrix, depth_axis: int) -> None:
        self._matrix = x, (by_batch, *strides) = matrix
        self._extents, size = x.shape[-2:], x.itemsize
        allowed = (depth_axis, 1 - depth_axis) if size == 2 else (depth_axis,)
        contiguous = [axis for axis in allowed if strides[axis] == 1 or self._extents[axis] == 1]
        self._axis = max(contiguous, key=lambda axis: self._extents[axis] > 1, default=depth_axis)
        self.is_along_k = self._axis == depth_axis

        unit = (LINE_BYTES if self._extents[self._axis] * size > LINE_BYTES else 16 * size) // size
        self._padded = max(_cdiv(self._extents[self._axis], unit), 1) * unit
        self._pitch = strides[1 - self._axis] if self._extents[1 - self._axis] > 1 else self._padded
        # A launch tells the kernel only of strides that are multiples of 8 or 16.
        alignment = math.gcd(self._pitch * size, (by_batch or 0) * size, LINE_BYTES)
        is_aligned = alignment >= max(16, 8 * size) and arrays.address_of(x) % 16 == 0
        is_forward = self._pitch > 0 and (by_batch or 0) >= 0
        self._serves = bool(contiguous) and is_forward and is_aligned
        # The address stays out of this, or the order of a sum would change with where an array happens to lie.
        self.alignment = alignment if self._serves else LINE_BYTES

    def matrix(self, realigns: bool) -> Matrix:
        x, (by_batch, _, _) = self._matrix
        if 0 in self._extents or (self._serves and not (realigns and self.alignment < LINE_BYTES)):
            return x, self._strides(by_batch, self._padded if 0 in self._extents else self._pitch)
        count, lines = x.shape[0] if by_batch else 1, self._extents[1 - self._axis]
        strides = self._strides(by_batch and lines * self._padded, self._padded)
        copy = arrays.empty(x, (count, lines, self._padded), arrays.dtype_of(x)), strides
        blocks = count * math.prod(_cdiv(extent, _REPACK_BLOCK) for extent in self._extents)
        kernels.repack[(blocks,)](self._matrix, copy, *self._extents, _REPACK_BLOCK)
        return copy

    def _strides(self, by_batch: int | None, pitch: int) -> tuple[Any, Any, Any]:
        return (by_batch, pitch, 1) if self._axis == 1 else (by_batch, 1, pitch)


def launches(
    product: Product, plan: Plan, a: Matrix, b: Matrix, c: Matrix, parts: Array,
    epilogue: tuple[Any, ...] = (None,), activation: str | None = None,
) -> list[Launch]:  # fmt: skip
    """`parts` has room for `plan.partial_sums` numbers."""
    m, n, k, found = product.m, product.n, product.k, []
    constants = (plan.rows, plan.columns, plan.depth, "ieee" if product.is_exact else "tf32")
    options = {"num_warps": plan.warps, "num_stages": plan.stages}
    if plan.whole_tiles:
        whole = (a, b, c, epilogue, m, n, k, *constants, activation)
        found.append(Launch(kernels.whole_tiles, (plan.whole_tiles,), whole, options))
    if plan.split_tiles:
        partial = (a, b, parts, m, n, k, plan.whole_tiles, plan.steps, *constants)
        found.append(Launch(kernels.partial_tiles, (plan.split_tiles, plan.parts), partial, options))
        rows = min(plan.rows, _JOINED_AT_ONCE // plan.columns)
        join = (parts, c, epilogue, m, n, plan.whole_tiles, plan.parts, plan.rows, plan.columns, rows, activation)
        found.append(Launch(kernels.join_tiles, (plan.split_tiles, _cdiv(min(m, plan.rows), rows)), join, {}))
    return found


def matmul(
    a: Array, b: Array, bias: Array, scale_a: Array, scale_b: Array, factor: float | None,
    activation: str | None, out_dtype: str | None, precision: str,
    choose: Callable[[Product, str], Plan] = model.choose,
) -> Array:  # fmt: skip
    shape, dtype = describe_result(a, b, bias, scale_a, scale_b, factor, activation, out_dtype, precision)
    result = arrays.empty(a, shape, dtype)
    if 0 in shape:
        return result
    batches, (m, n), k = shape[:-2], shape[-2:], a.shape[-1]
    if batches and math.prod(b.shape[:-2]) == 1:  # one tall product has fuller tiles than a batch
        batches, m = (), m * math.prod(batches)
        a, scale_a = a.reshape(m, k), None if scale_a is None else scale_a.reshape(-1, 1)
    batch = math.prod(batches)

    first, second = _Operand(_stacked(a, batches), 1), _Operand(_stacked(b, batches), 0)
    layout = (first.is_along_k, first.alignment, second.is_along_k, second.alignment)
    product = Product(batch, m, n, k, a.itemsize, result.itemsize, precision == "ieee" and a.itemsize == 4, *layout)
    plan = choose(product, arrays.device_of(a))
    left, right = first.matrix(plan.realigns), second.matrix(plan.realigns)

    sums = "int32" if arrays.dtype_of(a) == "int8" else "float32"
    parts = arrays.empty(a, (plan.partial_sums,), sums) if plan.split_tiles else None
    epilogue = (factor, _line(scale_a, batches), _line(scale_b, batches), _line(bias, ()))
    target = (result, (m * n if batch > 1 else None, n, 1))
    for kernel, grid, arguments, options in launches(product, plan, left, right, target, parts, epilogue, activation):
        kernel[grid](*arguments, **options)
    return result
