"""TMA leaves the padding of a dot's second operand alone, and the slots then lie closer together."""

import pytest

import tegula
import tegula.language as tl

from .. import benchmarks
from .arrays import blank, check, f16, f32, i8, i32, strides, whole, wide
from .cases import cases

kernels = benchmarks.load("kernels")
pytestmark = [pytest.mark.devices("sim", "cuda"), pytest.mark.hopper]


def multiply(tile, dtype=f16, b_by_column=True, **options):
    m, n, k = 2 * tile[0] - 16, 2 * tile[1] + 16, 3 * tile[2] + 16
    a, b = whole((m, k), dtype), whole((n, k), dtype).T if b_by_column else whole((k, n), dtype)
    c = blank((m, n), i32 if dtype == i8 else f32)
    compiled = kernels.matmul[(6,)](a, b, c, m, n, k, *strides(a), *strides(b), *tile, **options)
    check(c, wide(a) @ wide(b))
    assert compiled.last_variant in ("fast", "unaligned")
    return compiled


@cases(
    14,
    columns=[24, 40, 80, 136, 160, 208, 320],
    depth=[32, 64, 128],
    dtype__b_by_column=[(f16, True), (f16, False), (i8, True)],
    skip_passes=[(), ("pair-blocks",)],
)
def test_any_width(columns, depth, dtype, b_by_column, skip_passes):
    multiply((64, columns, depth), dtype, b_by_column, num_stages=2, skip_passes=skip_passes)


@pytest.mark.parametrize("b_by_column, saved_columns", [(True, 96), (False, 64)])
def test_the_padding_takes_no_room(b_by_column, saved_columns):
    def shared(**options):
        return multiply((128, 160, 64), f16, b_by_column, num_warps=8, num_stages=3, **options).metadata.shared

    assert shared(skip_passes=("trim-buffers",)) - shared() == 3 * saved_columns * 64 * 2


@tegula.jit
def product_and_sums(A, B, C, K):
    rows, columns, depths = tl.arange(0, 64), tl.arange(0, 80), tl.arange(0, 64)
    total = tl.zeros((64, 80), tl.float32)
    for k in range(0, K, 64):
        b = tl.load(B + columns[None, :] * K + k + depths[:, None])
        total = tl.dot(tl.load(A + rows[:, None] * K + k + depths[None, :]), b, total) + tl.sum(b, 0)[None, :]
    tl.store(C + rows[:, None] * 80 + columns[None, :], total)


def test_a_tile_that_threads_read_too_stays_whole():
    a, b, c = whole((64, 320), f16), whole((80, 320), f16), blank((64, 80), f32)
    compiled = product_and_sums[(1,)](a, b, c, 320)
    check(c, wide(a) @ wide(b).T + wide(b).sum(1))
    assert "copy_in" in compiled.asm["sched"] and "slot_bytes" not in compiled.asm["sched"]
