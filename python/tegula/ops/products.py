"""Checks a product's operands, brings them into a form that loads fast, and launches the model's choice."""

import functools
import itertools
import math
from typing import Any, NamedTuple

from tegula import next_power_of_2
from tegula.ops import arrays, model
from tegula.ops.arrays import FLOATS, HALVES, Array, Layout, cdiv, require
from tegula.ops.kernels import matmul as kernels
from tegula.ops.model import LINE_BYTES, Plan, Product

FP8 = ("float8_e4m3fn", "float8_e5m2")
ACTIVATIONS = (None, "relu", "gelu", "gelu_tanh", "silu")
PRECISIONS = ("tf32", "ieee")

_REPACK_BLOCK = 64
_JOINED_AT_ONCE = 512  # elements, for each program
_JOINED_COLUMN = 8  # rows of a transpose: 16 bytes of the result
_SHAPES_KEPT = 4096

Strides = tuple[Any, Any, Any]
Matrix = tuple[Array, Strides]  # as the kernels take it


class Launch(NamedTuple):
    kernel: Any
    grid: tuple[int, ...]
    arguments: tuple[Any, ...]
    options: dict[str, int]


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


def _one_stride(extents: tuple[int, ...], strides: tuple[int, ...]) -> int | None:
    """The stride that runs through all these axes in order, if one does."""
    axes = [axis for axis in zip(extents, strides) if axis[0] != 1]
    is_even = all(outer == extent * inner for (_, outer), (extent, inner) in itertools.pairwise(axes))
    return None if not is_even else axes[-1][1] if axes else 0


class _Stack:
    """An array as matrices along one axis of batches, or with `folds` as one tall matrix.

    The stride of an axis that is broadcast is None. Where no strides can serve, the array is copied.
    """

    def __init__(self, x: Layout, batches: tuple[int, ...], folds: bool) -> None:
        rank = len(batches) + 2
        own = ((1,) * rank + x.shape)[-rank:]
        strides = tuple(stride if extent > 1 else 0 for extent, stride in zip(own, ((0,) * rank + x.strides)[-rank:]))
        (rows, columns), self.is_aligned = own[-2:], x.is_aligned
        self._copied_shape = None
        by_batch: int | None
        if folds and math.prod(own[:-1]) > 1:
            rows, by_batch, by_row = math.prod(own[:-1]), 0, _one_stride(own[:-1], strides[:-1])
        else:
            by_batch, by_row = _one_stride(batches, strides[:-2]), strides[-2]
        by_column = strides[-1]
        if by_batch is None or by_row is None:
            self._copied_shape, self.is_aligned = (*batches, *own[-2:]), True
            by_batch, by_row, by_column = 0 if folds else rows * columns, columns, 1
        self.extents = rows, columns
        self.strides: Strides = (by_batch or None, by_row if rows > 1 else None, by_column if columns > 1 else None)

    def matrix(self, x: Array) -> Matrix:
        return arrays.contiguous(arrays.broadcast(x, self._copied_shape)) if self._copied_shape else x, self.strides


class _Operand:
    """Tensor cores load at full speed where one axis is contiguous and lines start at multiples of 16 bytes.

    That axis must be K, unless elements have 16 bits. Any other operand is copied first.
    """

    def __init__(self, stack: _Stack, size: int, depth_axis: int) -> None:
        self._stack, extents, (by_batch, *strides) = stack, stack.extents, stack.strides
        allowed = (depth_axis, 1 - depth_axis) if size == 2 else (depth_axis,)
        contiguous = [axis for axis in allowed if strides[axis] in (1, None)]
        self._axis = axis = max(contiguous, key=lambda axis: extents[axis] > 1, default=depth_axis)
        self.is_along_k = axis == depth_axis

        unit = LINE_BYTES // size if extents[axis] * size > LINE_BYTES else 16
        self._padded = max(cdiv(extents[axis], unit), 1) * unit
        self._pitch = self._padded if strides[1 - axis] is None or 0 in extents else strides[1 - axis]
        # A launch tells the kernel only of strides that are multiples of 8 or 16.
        alignment = math.gcd(self._pitch * size, (by_batch or 0) * size, LINE_BYTES)
        is_aligned = stack.is_aligned and alignment >= max(16, 8 * size)
        is_forward = self._pitch > 0 and (by_batch or 0) >= 0
        self._serves = 0 in extents or (bool(contiguous) and is_aligned and is_forward)
        # The address stays out of this, or the order of a sum would change with where an array happens to lie.
        self.alignment = max(alignment, 16) if self._serves else LINE_BYTES

    def matrix(self, x: Array, batch: int) -> Matrix:
        x, (by_batch, by_row, by_column) = self._stack.matrix(x)
        if self._serves:
            return x, self._strides(by_batch, self._pitch)
        extents, count = self._stack.extents, batch if by_batch else 1
        lines = extents[1 - self._axis]
        strides = self._strides(by_batch and lines * self._padded, self._padded)
        copy = arrays.empty(x, (count, lines, self._padded), arrays.dtype_of(x)), strides
        blocks = count * math.prod(cdiv(extent, _REPACK_BLOCK) for extent in extents)
        kernels.repack[(blocks,)]((x, (by_batch, by_row or 0, by_column or 0)), copy, *extents, _REPACK_BLOCK)
        return copy

    def _strides(self, by_batch: int | None, pitch: int) -> Strides:
        return (by_batch, pitch, 1) if self._axis == 1 else (by_batch, 1, pitch)


def _transposed(matrix: Any) -> Any:
    """What is no matrix stays as it is."""
    if not isinstance(matrix, tuple):
        return matrix
    array, (by_batch, by_row, by_column) = matrix
    return array, (by_batch, by_column, by_row)


def launches(
    product: Product, plan: Plan, a: Matrix, b: Matrix, c: Matrix, parts: Array,
    epilogue: tuple[Any, ...] = (None,), activation: str | None = None,
) -> list[Launch]:  # fmt: skip
    """`parts` has room for `plan.partial_sums` numbers. Each launch but the first overlaps the one before it."""
    m, n, k, found = product.m, product.n, product.k, list[Launch]()
    if plan.transposes:
        m, n, (a, b, c), epilogue = n, m, map(_transposed, (b, a, c)), tuple(map(_transposed, epilogue))

    def add(kernel: Any, grid: tuple[int, ...], *arguments: Any, **options: int) -> None:
        found.append(Launch(kernel, grid, arguments, {**options, "launch_pdl": bool(found)}))

    constants = (plan.rows, plan.columns, plan.depth, "ieee" if product.is_exact else "tf32")
    options = {"num_warps": plan.warps, "num_stages": plan.stages}
    if plan.whole_tiles:
        add(kernels.whole_tiles, (plan.whole_tiles,), a, b, c, epilogue, m, n, k, *constants, activation, **options)
    if plan.split_tiles:
        grid, sizes = (plan.split_tiles, plan.parts), (m, n, k, plan.whole_tiles, plan.steps)
        add(kernels.partial_tiles, grid, a, b, parts, *sizes, *constants, **options)
        rows = min(plan.rows, _JOINED_AT_ONCE // next_power_of_2(plan.columns))
        rows = max(rows, _JOINED_COLUMN) if plan.transposes else rows
        grid, sizes = (plan.split_tiles, cdiv(min(m, plan.rows), rows)), (m, n, plan.whole_tiles, plan.parts, plan.rows)
        add(kernels.join_tiles, grid, parts, c, epilogue, *sizes, plan.columns, rows, activation)
    return found


class Recipe:
    """How to multiply arrays of these layouts. Making one checks the arguments."""

    def __init__(
        self, a: Layout, b: Layout, bias: Layout | None, scale_a: Layout | None, scale_b: Layout | None,
        has_factor: bool, activation: str | None, out_dtype: str | None, precision: str, device: str,
    ) -> None:  # fmt: skip
        factor = 1.0 if has_factor else None
        self._shape, self._dtype = describe_result(
            a, b, bias, scale_a, scale_b, factor, activation, out_dtype, precision
        )
        self._activation, self._sums = activation, "int32" if arrays.dtype_of(a) == "int8" else "float32"
        if 0 in self._shape:
            return
        batches, (m, n), k, size = self._shape[:-2], self._shape[-2:], a.shape[-1], a.dtype.itemsize
        # One tall product has fuller tiles than a batch.
        folds = math.prod(b.shape[:-2]) == 1 and _one_stride(a.shape[:-1], a.strides[:-1]) is not None
        batch, m = (1, m * math.prod(batches)) if folds else (math.prod(batches), m)
        self._a, self._b = _Operand(_Stack(a, batches, folds), size, 1), _Operand(_Stack(b, batches, False), size, 0)
        lines = (scale_a, folds), (scale_b, False), (bias, False)
        self._lines = [x and _Stack(x, batches, is_folded) for x, is_folded in lines]
        layout = (self._a.is_along_k, self._a.alignment, self._b.is_along_k, self._b.alignment)
        result_bytes, is_exact = 2 if self._dtype in HALVES else 4, precision == "ieee" and size == 4
        self.product = Product(batch, m, n, k, size, result_bytes, is_exact, *layout)
        self.plan = model.choose(self.product, device)

    def run(
        self, a: Array, b: Array, bias: Array = None, scale_a: Array = None, scale_b: Array = None,
        factor: float | None = None, plan: Plan | None = None,
    ) -> Array:  # fmt: skip
        result = arrays.empty(a, self._shape, self._dtype)
        if 0 in self._shape:
            return result
        plan, (batch, m, n, *_) = plan or self.plan, self.product
        matrices = self._a.matrix(a, batch), self._b.matrix(b, batch)
        target = result, (m * n if batch > 1 else None, n, 1)
        parts = arrays.empty(a, (plan.partial_sums,), self._sums) if plan.split_tiles else None
        epilogue = (factor, *[line and line.matrix(x) for line, x in zip(self._lines, (scale_a, scale_b, bias))])
        for kernel, grid, args, options in launches(
            self.product, plan, *matrices, target, parts, epilogue, self._activation
        ):
            kernel[grid](*args, **options)
        return result


kept_recipe = functools.lru_cache(_SHAPES_KEPT)(Recipe)


def recipe_for(
    a: Array, b: Array, bias: Array = None, scale_a: Array = None, scale_b: Array = None, factor: float | None = None,
    activation: str | None = None, out_dtype: str | None = None, precision: str = "tf32",
) -> Recipe:  # fmt: skip
    layouts = [None if x is None else arrays.layout_of(x) for x in (a, b, bias, scale_a, scale_b)]
    return kept_recipe(*layouts, factor is not None, activation, out_dtype, precision, arrays.device_of(a))


def matmul(*arguments: Any) -> Array:
    """Takes those of `recipe_for`."""
    return recipe_for(*arguments).run(*arguments[:6])
