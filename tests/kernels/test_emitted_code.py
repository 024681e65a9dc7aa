"""Right results from the instructions that they should take, and no others."""

import re
import shutil

import numpy as np
import pytest

import tegula
import tegula.language as tl

from .arrays import bf16, blank, check, f16, f32, f64, i32, i64, whole, wide
from .cases import cases
from .tiles import dense, read, write

pytestmark = pytest.mark.devices("sim", "cuda")


def instructions(compiled, pattern):
    return re.findall(rf"^\s*(?:@\S+ )?({pattern}\S*)", compiled.asm["ptx"], re.MULTILINE)


@tegula.jit
def accumulate(Total, X, Old, SEM: tl.constexpr):
    old = tl.atomic_add(dense(Total, (1024,)), read(X, (1024,)), sem=SEM)
    if Old is not None:
        write(Old, old)


@cases(dtype__count=[(f32, 2), (f16, 1), (bf16, 1), (i32, 8), (i64, 8), (f64, 8)], sem=["relaxed", "release"])
def test_an_unused_atomic_is_a_red_as_wide_as_the_hardware_has(dtype, count, sem, capability):
    total, x = np.zeros(1024, dtype), whole(1024, dtype)
    compiled = accumulate[(3,)](total, x, None, sem)
    check(total, 3 * wide(x))
    if capability < 90:  # where each takes a word, or a loop of swaps for bf16
        count = {f32: 8, f16: 4, bf16: 0}.get(dtype, count)
    assert len(instructions(compiled, r"red\.")) == count and bool(instructions(compiled, r"atom\.")) == (count == 0)


@cases(is_used__sem=[(True, "relaxed"), (False, "acquire"), (False, "acq_rel")])
def test_an_atomic_that_returns_or_acquires_is_no_red(is_used, sem):
    total, x = np.zeros(1024, f32), whole(1024, f32)
    old = blank(1024, f32) if is_used else None
    compiled = accumulate[(1,)](total, x, old, sem, skip_passes=("relax-atomics",))
    check(total, x)
    assert instructions(compiled, r"atom\.") and not instructions(compiled, r"red\.")


@tegula.jit
def fold(X, Out, SHAPE: tl.constexpr, FUNCTION: tl.constexpr):
    write(Out, FUNCTION(read(X, SHAPE), len(SHAPE) - 1))


@cases(8, shape=[(32,), (2,), (2, 16), (64, 32), (16, 128)], name=["sum", "cumsum"], num_warps=[4, 16])
def test_an_axis_within_a_warp_uses_no_shared_memory(shape, name, num_warps):
    """In the small shapes, all warps hold copies."""
    x = whole(shape, f32)
    want = getattr(np, name)(x, -1)
    out = blank(want.shape, f32)
    compiled = fold[(1,)](x, out, shape, getattr(tl, name), num_warps=num_warps)
    check(out, want)
    assert compiled.metadata.shared == 0 and len(instructions(compiled, r"bar")) == 1  # as `out` may overlap `x`


def test_an_axis_across_warps_meets_once():
    x, out = whole(4096, f32), blank((), f32)
    compiled = fold[(1,)](x, out, (4096,), tl.sum)
    check(out, x.sum())
    assert compiled.metadata.shared > 0 and len(instructions(compiled, r"bar")) == 1


def test_equal_reductions_are_computed_once():
    @tegula.jit
    def kernel(X, Out):
        x = read(X, (32,))
        write(Out, tl.sum(x) * tl.sum(x) + tl.max(x) + tl.cumsum(x) * tl.cumsum(x) + tl.cumsum(x, reverse=True))

    x, out = whole(32, f32), blank(32, f32)
    tile = kernel[(1,)](x, out).asm["tile"]
    check(out, x.sum() ** 2 + x.max() + x.cumsum() ** 2 + x[::-1].cumsum()[::-1])
    assert (tile.count("= reduce "), tile.count("= scan ")) == (2, 2)


@tegula.jit
def checked_product(A, B, C, K, limit):
    total = tl.zeros((64, 64), tl.float32)
    for k in range(K):
        tl.device_assert(k < limit, "too far")
        total = tl.dot(read(A + k * 4096, (64, 64)), read(B + k * 4096, (64, 64)), total)
    write(C, total)


def test_an_assertion_leaves_warpgroup_dots_asynchronous(capability):
    a, b, c = whole((3, 64, 64), f16), whole((3, 64, 64), f16), blank((64, 64), f32)
    compiled = checked_product[(1,)](a, b, c, 3, 3, debug=True)
    check(c, (wide(a) @ wide(b)).sum(0))
    assert capability != 90 or (instructions(compiled, "wgmma") and not instructions(compiled, "(?:call|trap)"))
    if shutil.which("ptxas"):
        assert not re.search("C75|serialized", compiled.report)


@tegula.jit
def chained(A, B, Out, N: tl.constexpr, SIDE: tl.constexpr):
    first = tl.dot(read(A, (N, N)), read(B, (N, N)))
    write(Out, tl.dot(first, read(A, (N, N)) if SIDE == "left" else first))


@cases(8, n__num_warps=[(16, 1), (32, 1), (32, 2), (16, 4)], side=["left", "both"])
def test_a_tf32_result_is_an_operand_at_a_shuffle_for_each_element_of_b(n, num_warps, side, capability):
    a, b, out = whole((n, n), f32), whole((n, n), f32), blank((n, n), f32)
    compiled = chained[(1,)](a, b, out, n, side, num_warps=num_warps)
    check(out, a @ b @ (a if side == "left" else a @ b))
    if capability >= 80 and (n, num_warps) == (16, 1):
        assert len(instructions(compiled, "shfl")) == (0 if side == "left" else 8)


@tegula.jit
def row_products(X, Y, Out, SHAPE: tl.constexpr):
    write(Out, tl.sum(read(X, SHAPE) * read(Y, SHAPE), 1))


@cases(8, shape__shuffles=[((8, 128), 17), ((4, 256), 10), ((64, 128), 126), ((32, 32), 15)], fuses=[True, False])
def test_rows_share_their_shuffles_and_products_are_fused(shape, shuffles, fuses):
    x, y, out = whole(shape, f32), whole(shape, f32), blank(shape[0], f64)
    compiled = row_products[(1,)](x, y, out, shape, num_warps=1, enable_fp_fusion=fuses)
    check(out, (x * y).sum(1))
    assert len(instructions(compiled, "shfl")) <= shuffles + shape[0] // 4
    assert bool(instructions(compiled, "fma")) == fuses


@tegula.jit
def short_products(A, B, C, rounds, TRIPS: tl.constexpr, IS_BOUND: tl.constexpr):
    for i in range(rounds):
        total = tl.zeros((64, 32), tl.float32)
        for k in range(tl.program_id(0) % TRIPS + 1 if IS_BOUND else TRIPS):
            at = i * TRIPS + k
            total = tl.dot(read(A + at * 2048, (64, 32)), read(B + at * 1024, (32, 32)), total)
        write(C + (tl.program_id(0) * rounds + i) * 2048, total)


@cases(9, trips=[2, 3], num_stages=[2, 3, 4], num_warps=[1, 4], is_bound=[False, True])
def test_a_short_loop_has_no_producer_and_may_load_all_at_once(trips, num_stages, num_warps, is_bound, capability):
    a, b, c = whole((2, trips, 64, 32), f16), whole((2, trips, 32, 32), f16), blank((trips, 2, 64, 32), f32)
    compiled = short_products[(trips,)](a, b, c, 2, trips, is_bound, num_warps=num_warps, num_stages=num_stages)
    sums = (wide(a) @ wide(b)).cumsum(1).swapaxes(0, 1)
    check(c, sums if is_bound else np.broadcast_to(sums[-1], c.shape))
    places = 0 if capability < 80 else 1 if num_stages > trips and not is_bound else 2
    assert compiled.asm["sched"].count("copy_async") == 2 * places and not instructions(compiled, "mbarrier")


def test_a_store_fills_whole_sectors():
    @tegula.jit
    def kernel(A, Out):
        a = read(A, (16, 16))
        write(Out, tl.dot(a, a).to(tl.float16))

    a, out = whole((16, 16), f16), blank((16, 16), f16)
    compiled = kernel[(1,)](a, out, num_warps=1)
    check(out, wide(a) @ wide(a))
    assert instructions(compiled, r"st\.global") == ["st.global.v4.b32"]


@tegula.jit
def outer_product(A, Out, N: tl.constexpr):
    write(Out, tl.dot(read(A, (N, 16)), read(A, (16, N))))


@cases(n__limits=[(16, []), (128, ["255"])])
def test_accumulators_that_cannot_fit_get_all_registers(n, limits):
    a, out = whole(n * 16, f16), blank((n, n), f32)
    compiled = outer_product[(1,)](a, out, n, num_warps=1, skip_passes=("fit-warps",))
    check(out, wide(a).reshape(n, 16) @ wide(a).reshape(16, n))
    assert re.findall(r"\.maxnreg (\d+)", compiled.asm["ptx"]) == limits


@cases(step__wide_tests=[(-(2**24), 0), (2**26, 0), (2**27, 1), (2**32, 1)])
def test_64_bits_are_compared_only_where_a_value_needs_them(step, wide_tests):
    @tegula.jit
    def kernel(X, Out, STEP: tl.constexpr):
        write(Out, (tl.arange(0, 32).to(tl.int64) * STEP < read(X, (32,)).to(tl.int64)).to(tl.int32))

    x, out = whole(32, i32) * 2**27, blank(32, i32)
    compiled = kernel[(1,)](x, out, step, num_warps=1)
    check(out, np.arange(32, dtype=i64) * step < x)
    assert len(instructions(compiled, r"setp\.\w+\.s64")) == wide_tests


def test_a_loaded_row_takes_the_layout_of_the_sum_that_it_meets():
    @tegula.jit
    def kernel(A, Rows, trips):
        a = read(A, (16, 16))
        for i in range(trips):
            row = read(Rows + i * 16, (16,))
            row += tl.sum(row[:, None] * a, 0)
            a = tl.where(tl.arange(0, 16)[:, None] == i, row, a)
        write(A, a)

    a, rows = whole((16, 16), f32), whole((3, 16), f32)
    want = a.copy()
    for i, row in enumerate(rows):
        want[i] = row + row @ want
    compiled = kernel[(1,)](a, rows, 3, num_warps=1)
    check(a, want)
    assert compiled.asm["sched"].count("= convert") == 1
