"""Checks the arguments of attention, chooses its tiles, and launches its kernels."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from tegula.ops import arrays
from tegula.ops.arrays import HALVES, Array, cdiv, require
from tegula.ops.kernels import attention as kernels
from tegula.ops.kernels import attention_grads as grad_kernels

_LARGEST_HEAD = 256
_MOST_GRID_ROWS = 65535
_TURING, _HOPPER = 75, 90
_HUGE_OFFSET = 2.0**27  # from here on, neighbouring exponents are at least 8 apart
_LEAST_FLOAT, _MOST_FLOAT = 2.0**-126, 3.4028234663852886e38


class Tile(NamedTuple):
    queries: int
    keys: int
    warps: int
    stages: int


class Tiles(NamedTuple):
    forward: Tile
    few_forward: Tile  # where the larger one would be half empty, or leave half the GPU idle
    grad_queries: Tile
    grad_keys: Tile


# By the largest head that each serves. The first table's tiles are the fastest of those timed on an H100.
_WITH_WARPGROUPS = {
    64: Tiles(Tile(128, 128, 8, 3), Tile(64, 128, 4, 3), Tile(128, 128, 8, 3), Tile(128, 128, 8, 2)),
    128: Tiles(Tile(128, 128, 8, 2), Tile(64, 64, 4, 3), Tile(128, 64, 8, 3), Tile(64, 128, 8, 2)),
    256: Tiles(Tile(128, 64, 8, 2), Tile(64, 64, 4, 2), Tile(64, 64, 4, 2), Tile(64, 64, 4, 2)),
}
# The masks of a causal backward pass leave no registers for the largest tiles.
_CAUSAL_GRADS = {_WITH_WARPGROUPS[64]: (Tile(128, 64, 8, 4), Tile(64, 64, 4, 3))}
_WITH_WARPS = {
    64: Tiles(Tile(128, 64, 4, 3), Tile(64, 64, 4, 3), Tile(64, 64, 4, 3), Tile(64, 64, 4, 3)),
    128: Tiles(Tile(128, 64, 8, 2), Tile(64, 64, 4, 2), Tile(64, 64, 4, 2), Tile(32, 64, 4, 2)),
    256: Tiles(Tile(64, 32, 4, 2), Tile(64, 32, 4, 2), Tile(64, 16, 4, 2), Tile(16, 64, 4, 2)),
}
_WITH_LITTLE_ROOM = {
    128: Tiles(Tile(64, 32, 4, 1), Tile(64, 32, 4, 1), Tile(32, 16, 2, 1), Tile(16, 32, 2, 1)),
    256: Tiles(Tile(32, 16, 2, 1), Tile(32, 16, 2, 1), Tile(16, 16, 1, 1), Tile(16, 16, 1, 1)),
}


def check(q: Array, k: Array, v: Array) -> None:
    shapes = of_q, of_k, of_v = q.shape, k.shape, v.shape
    message = "attention takes arrays of [batch, heads, length, size], not {}, {} and {}"
    require(len(of_q) == len(of_k) == len(of_v) == 4, message, *shapes)
    (batch, heads, _, size), (kv_batch, kv_heads, _, kv_size), dtypes = of_q, of_k, (q.dtype, k.dtype, v.dtype)
    arrays.require_dtype("attention", "q", q, HALVES)
    require(dtypes[0] == dtypes[1] == dtypes[2], "attention needs one dtype, not {}, {} and {}", *dtypes)
    require(of_k == of_v, "attention needs k and v of one shape, not {} and {}", of_k, of_v)
    message = "attention needs the same batch and head size in q and k, not {} and {}"
    require(batch == kv_batch and size == kv_size, message, of_q, of_k)
    message = "attention cannot share {} heads of keys evenly among {} of queries"
    require(heads % kv_heads == 0 if kv_heads else heads == 0, message, kv_heads, heads)
    require(0 < size <= _LARGEST_HEAD, "attention takes head sizes of 1 to {}, not {}", _LARGEST_HEAD, size)


def empty_like(x: Array) -> Array:
    """Contiguous, or with heads inside rows if `x` has them so: merging the heads afterwards then copies nothing."""
    batch, heads, length, size = x.shape
    _, by_head, by_row, _ = arrays.strides_of(x)
    if 0 < by_head < by_row:
        return arrays.empty(x, (batch, length, heads, size), arrays.dtype_of(x)).swapaxes(1, 2)
    return arrays.empty(x, x.shape, arrays.dtype_of(x))


@functools.cache
def tiles_for(gpu: arrays.Gpu, size: int) -> Tiles:
    table = {_TURING: _WITH_LITTLE_ROOM, _HOPPER: _WITH_WARPGROUPS}.get(gpu.capability, _WITH_WARPS)
    return next(tiles for largest, tiles in table.items() if size <= largest)


@functools.lru_cache(64)
def rates_for(scale: float) -> tuple[float, float, float, float]:
    """The two factors that turn scores into exponents, the size of score that takes the second, and the least score.

    No factor is 0, so that a hidden score stays -inf, and the least score has a finite exponent.
    """
    usual = max(abs(scale) * math.log2(math.e), _LEAST_FLOAT)
    exact = 2.0 ** math.frexp(usual)[1]
    return usual, exact, min(_HUGE_OFFSET / usual, _MOST_FLOAT), -_MOST_FLOAT / max(exact, 1)


def _strided(x: Array) -> tuple[Array, tuple[int, ...]]:
    """An axis of one element gets a stride that cannot stand in the way of wide loads."""
    (batch, heads, length, _), (by_batch, by_head, by_row, _) = x.shape, arrays.strides_of(x)
    return x, (by_batch if batch > 1 else 16, by_head if heads > 1 else 16, by_row if length > 1 else 16)


def _in_grids(*batched: Array) -> Iterator[tuple[Array, ...]]:
    """The arrays, in as few slices as a grid allows."""
    batch, step = batched[0].shape[0], max(_MOST_GRID_ROWS // batched[0].shape[1], 1)
    for first in range(0, batch, step):
        yield batched if batch <= step else tuple(x[first : first + step] for x in batched)


def _launch(kernel: Any, grid: tuple[int, ...], tile: Tile, size: int) -> Any:
    constants = {"D": size, "BM": tile.queries, "BN": tile.keys}
    return functools.partial(kernel[grid], **constants, num_warps=tile.warps, num_stages=tile.stages)


def forward(
    q: Array, k: Array, v: Array, causal: bool, scale: float | None, tile: Tile | None = None, **options: Any
) -> tuple[Array, Array]:
    """The result, and the logarithms that `backward` needs. What follows `scale` overrules the usual launch."""
    check(q, k, v)
    (_, heads, queries, size), keys = q.shape, k.shape[2]
    result, logs = empty_like(q), arrays.empty(q, q.shape[:3], "float32")
    if 0 in q.shape or keys == 0:
        result[...], logs[...] = 0, 0
        return result, logs
    gpu, scale = arrays.gpu_of(arrays.device_of(q)), size**-0.5 if scale is None else scale
    if tile is None:
        tile, few, _, _ = tiles_for(gpu, size)
        if queries <= few.queries or 2 * cdiv(queries, tile.queries) * q.shape[0] * heads <= gpu.multiprocessors:
            tile = few
    blocks, sizes = cdiv(queries, tile.queries), (heads, heads // k.shape[1], queries, keys, rates_for(scale))
    options["NEGATIVE"] = scale < 0
    for *slices, lse in _in_grids(*map(arrays.with_unit_stride, (q, k, v)), result, logs):
        launch = _launch(kernels.forward, (blocks, lse.shape[0] * heads), tile, size)
        ragged = not causal and keys % tile.keys != 0
        launch(*map(_strided, slices), lse, *sizes, CAUSAL=causal, RAGGED=ragged, **options)
    return result, logs


def backward(
    grad: Array, q: Array, k: Array, v: Array, result: Array, logs: Array, causal: bool, scale: float | None
) -> tuple[Array, Array, Array]:
    check(q, k, v)
    fits = grad.shape == result.shape == q.shape and logs.shape == q.shape[:3] and grad.dtype == q.dtype
    require(fits, "the gradient or the results of attention do not fit q of shape {}", q.shape)
    (_, heads, queries, size), (_, kv_heads, keys, _) = q.shape, k.shape
    grads = empty_like(q), empty_like(k), empty_like(v)
    if 0 in q.shape or keys == 0:
        for each in grads:
            each[...] = 0
        return grads
    gpu = arrays.gpu_of(arrays.device_of(q))
    tiles = tiles_for(gpu, size)
    by_queries, by_keys = _CAUSAL_GRADS.get(tiles, tiles[2:]) if causal else tiles[2:]
    scale = size**-0.5 if scale is None else scale
    blocks, key_blocks, group = cdiv(queries, by_queries.queries), cdiv(keys, by_keys.keys), heads // kv_heads
    padded, ragged = blocks * by_queries.queries, not causal and keys % by_queries.keys != 0
    given = map(arrays.with_unit_stride, (q, k, v, result, grad))
    for *slices, lse in _in_grids(*given, *grads, arrays.contiguous(logs)):
        *qkv, out, grad_out, grad_q, grad_k, grad_v = map(_strided, slices)
        count = lse.shape[0] * kv_heads
        stats, sizes = arrays.empty(q, (count * group, 3, padded), "float32"), (group, queries, padded, keys, scale)
        alarms = arrays.empty(q, (count * group, padded), "int8")
        of_queries = (*qkv, out, grad_out, grad_q, lse, stats, alarms, heads, *sizes)
        # The sums for both gradients of a large head would not fit in registers.
        parts = [(grad_k, grad_v)] if size <= 128 else [(grad_k, None), (None, grad_v)]
        of_keys = [(*qkv, grad_out, *wanted, stats, kv_heads, *sizes) for wanted in parts]
        launch = _launch(grad_kernels.grad_queries, (blocks, count * group), by_queries, size)
        launch(of_queries, CAUSAL=causal, RAGGED=ragged, PADDED=queries % by_keys.queries != 0)
        for each in of_keys:
            _launch(grad_kernels.grad_keys, (key_blocks, count), by_keys, size)(each, CAUSAL=causal)

        grid = (max(gpu.multiprocessors // count, 1), min(count, gpu.multiprocessors))
        search = (alarms, count, group, padded)
        launch = _launch(grad_kernels.redo, grid, by_queries._replace(stages=1), size)
        launch(of_queries, *search, blocks, CAUSAL=causal, KEYS=False)
        for each in of_keys:
            launch = _launch(grad_kernels.redo, grid, by_keys._replace(stages=1), size)
            launch(each, *search, key_blocks, CAUSAL=causal, KEYS=True)
    return grads
