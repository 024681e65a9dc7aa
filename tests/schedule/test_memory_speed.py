"""What the passes for memory-bound kernels save, by the simulator's counters and the PTX."""

import re

import numpy as np
import pytest

import tegula
import tegula.language as tl

from .. import benchmarks
from ..kernels.arrays import bf16, blank, check, f32, normal, whole, wide
from ..kernels.test_rows import aligned, weighted_norm

kernels = benchmarks.load("kernels")


@pytest.fixture(autouse=True)
def on_the_simulator(monkeypatch):
    monkeypatch.setenv("TEGULA_DEVICE", "sim")
    monkeypatch.setenv("TEGULA_SIM_GLOBAL_RACES", "1")


def count(compiled, instruction):
    return len(re.findall(instruction, compiled.asm["ptx"]))


def softmax(**options):
    x, out = aligned(normal((16, 781), bf16)), aligned(blank((16, 781), bf16))
    compiled = kernels.softmax[(16,)](x, out, 781, 1024, **options)
    check(out, np.exp(wide(x)) / np.exp(wide(x)).sum(1, keepdims=True), 1e-3)
    return compiled


def test_an_odd_row_takes_few_accesses_and_a_barrier_each_for_its_edge_and_its_sum():
    dealt, scalar = softmax(num_warps=2), softmax(num_warps=2, skip_passes=("align-rows",))
    assert (count(dealt, r"(ld|st)\.global"), count(scalar, r"(ld|st)\.global")) == (6, 32)
    assert dealt.counters.global_sectors < 0.8 * scalar.counters.global_sectors
    assert (count(dealt, r"bar\.sync"), count(scalar, r"bar\.sync")) == (4, 2)


def test_a_row_of_words_stays_narrow_beside_a_weight():
    x, w, out = aligned(normal((2, 4001), f32)), aligned(normal(4001, f32)), aligned(blank((2, 4001), f32))
    assert count(weighted_norm[(2,)](x, w, out, 4001, 4001, 4001, 4001, 4096), r"global\.v4") == 0


def test_a_weight_costs_an_odd_row_neither_its_vectors_nor_a_conversion():
    x, w, out = aligned(normal((2, 4001), bf16)), aligned(normal(4001, bf16)), aligned(blank((2, 4001), bf16))
    compiled = weighted_norm[(2,)](x, w, out, 4001, 4001, 4001, 4001, 4096)
    assert (count(compiled, r"ld\.global\.v4"), count(compiled, r"st\.global\.v4")) == (4, 4)
    assert not re.search(r"convert.*scratch", compiled.asm["sched"])


def test_a_row_divides_once():
    assert count(softmax(), r"div\.full") == 1
    assert count(softmax(skip_passes=("share-divisors", "align-rows")), r"div\.full") == 8


def test_a_quotient_that_keeps_its_bits_stays_exact():
    @tegula.jit
    def kernel(X, divisor):
        at = X + tl.arange(0, 256)
        tl.store(at, tl.load(at) / divisor)

    x = np.arange(256, dtype=f32) * 41
    kernel[(1,)](x, 41.0)
    check(x, np.arange(256))


@pytest.mark.parametrize("width", [5, 4096, 8192, 9001])
def test_a_reduction_loads_the_next_tile_before_it_begins(width):
    """The array ends with its last row, so a load for an iteration too many would be an error."""
    x, out = aligned(normal((3, width), bf16)), blank(3, f32)
    compiled = kernels.logsumexp[(3,)](x, out, width, 4096)
    check(out, np.log(np.exp(wide(x)).sum(1)), 1e-5)
    before, loop = compiled.asm["ptx"].split("nounroll")
    assert before.count("ld.global.v4") == loop.partition("max.f32")[0].count("ld.global.v4") == 4


@tegula.jit
def largest_of_each(X, Out, trips, STEP: tl.constexpr):
    at, total = X + tl.arange(0, 256), 0.0
    for i in range(0, STEP * trips, STEP):
        total += tl.max(tl.load(at)) * i
        at += 256
    tl.store(Out, total)


@pytest.mark.parametrize("step", [1, -2])
@pytest.mark.parametrize("trips", [0, 3])
def test_an_unmasked_load_stops_where_its_loop_does(trips, step):
    x, out = aligned(whole((trips, 256), f32, 0, 999)), blank((), f32)
    compiled = largest_of_each[(1,)](x if trips else np.zeros(4, f32), out, trips, step)
    check(out, x.max(1) @ np.arange(0, step * trips, step))
    assert any("one iteration ahead" in note for note in compiled.metadata.notes)


@pytest.mark.parametrize("block, loads", [(512, 4 + 1), (1024, 4 + 2), (2048, 4)])
def test_a_loop_that_only_waits_for_small_loads_is_unrolled(block, loads):
    @tegula.jit
    def kernel(X, Out, n, BLOCK: tl.constexpr):
        partial = tl.zeros((BLOCK,), tl.float32)
        for first in range(0, n, BLOCK):
            i = first + tl.arange(0, BLOCK)
            partial += tl.load(X + i, i < n)
        tl.store(Out, tl.sum(partial))

    x, out = aligned(whole(5200, f32)), blank((), f32)
    compiled = kernel[(1,)](x, out, x.size, block)
    check(out, x.sum())
    assert count(compiled, r"ld\.global") == count(compiled, r"ld\.global\.v4") == loads


@tegula.jit
def two_copies(A, B, C, D):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(B + i, tl.load(A + i) + 1)
    tl.store(D + i, tl.load(C + i) * 2)


@pytest.mark.parametrize("read, overlaps", [(0, False), (1, True), (2, False), (3, True), (4, False)])
def test_a_load_after_a_store_is_read_only_unless_the_arrays_overlap(read, overlaps):
    arrays = aligned(whole((5, 512), f32))
    want = arrays.copy()
    want[1] = want[0] + 1
    want[3] = want[read] * 2
    compiled = two_copies[(2,)](arrays[0], arrays[1], arrays[read], arrays[3])
    check(arrays, want)
    assert count(compiled.last, r"\.nc") == (0 if overlaps else 1)
    assert count(compiled, r"ld\.global\.nc") == 1 and count(compiled.plain, r"\.nc") == 0


@pytest.mark.parametrize("steps, prefetches", [(2, 0), (24, 16)])
def test_a_long_elementwise_program_announces_the_loads_that_wait_for_no_other(steps, prefetches):
    @tegula.jit
    def kernel(X, Index, Out, n, STEPS: tl.constexpr):
        at = tl.arange(0, 1024)
        x = tl.load(X + at, at < n)
        for _ in tl.static_range(STEPS):
            x = tl.abs(x) - 1
        index = tl.max_contiguous(tl.multiple_of(tl.load(Index + at, at < n), 4), 4)
        tl.store(Out + at, x + tl.load(X + index, at < n), at < n)

    x, out = aligned(whole(1008, f32)), aligned(blank(1008, f32))
    index = aligned(np.roll(np.arange(1008, dtype=np.int32), 8))
    compiled = kernel[(1,)](x, index, out, 1008, steps, num_warps=1)
    check(out, np.where(x % 2 == 0, 0, -1) + x[index] if steps > 2 else abs(abs(x) - 1) - 1 + x[index])
    assert count(compiled, r"prefetch\.global") == prefetches
    assert compiled.asm["plan"].count("prefetch: to L2, as the program starts") == (2 if prefetches else 0)


@pytest.mark.parametrize(("steps", "is_guarded"), [(4, True), (200, False)])
def test_a_launch_does_not_work_out_the_ranges_of_hundreds_of_accesses(steps, is_guarded):
    @tegula.jit
    def kernel(X, Out, STEPS: tl.constexpr):
        for step in tl.static_range(STEPS):
            i = step * 256 + tl.arange(0, 256)
            tl.store(Out + i, tl.load(X + i))

    assert (kernel.warmup(tl.float32, tl.float32, steps, grid=(1,)).metadata.guards > 0) == is_guarded
