"""A producer's loads, and stores by TMA, keep their order with the accesses that no guard can keep apart from them."""

import numpy as np
import pytest

import tegula
import tegula.language as tl

from .arrays import blank, check, f16, f32, i32, i64, whole, wide
from .cases import cases
from .tiles import read, write

SIDE = 64
TILE = SIDE * SIDE
WITH_PRODUCER = {"skip_passes": ("pipeline-loops",)}  # which pointers from a table get only for want of that


@pytest.fixture(autouse=True)
def with_races_reported(monkeypatch):
    monkeypatch.setenv("TEGULA_SIM_GLOBAL_RACES", "1")


def small(x):
    return np.fmod(x, 3)


@tegula.jit
def matrix_at(Arena, distance):
    return tl.multiple_of((Arena.to(tl.int64) + distance).to(Arena.dtype), 16)


@tegula.jit
def listed_products(Arena, Table, count, FORM: tl.constexpr):
    """A row of the table has the distances in bytes to tiles of A, tiles of B and a tile of C, and then a length."""
    for job in range(count):
        A, B, C = (
            matrix_at(Arena, tl.load(Table + 4 * job)),
            matrix_at(Arena, tl.load(Table + 4 * job + 1)),
            matrix_at(Arena, tl.load(Table + 4 * job + 2)),
        )
        trips = tl.load(Table + 4 * job + 3).to(tl.int32)
        total = tl.zeros((64, 64), tl.float32)
        if FORM == "descriptors":
            a = tl.make_tensor_descriptor(A, [trips * 64, 64], [64, 1], [64, 64])
            b = tl.make_tensor_descriptor(B, [trips * 64, 64], [64, 1], [64, 64])
            for k in range(trips):
                total = tl.dot(a.load([k * 64, 0]), b.load([k * 64, 0]), total)
            c = tl.make_tensor_descriptor(C, [64, 64], [64, 1], [64, 64])
            c.store([0, 0], (total.to(tl.int32) % 3).to(tl.float16))
        else:
            for k in range(trips):
                total = tl.dot(read(A + k * 4096, (64, 64)), read(B + k * 4096, (64, 64)), total)
            write(C, (total.to(tl.int32) % 3).to(tl.float16))


JOBS = {
    "apart": [(0, 3, 8, 3), (1, 2, 9, 2), (4, 0, 10, 3)],
    "chained": [(0, 3, 6, 3), (6, 0, 7, 1), (5, 6, 8, 2), (8, 8, 8, 1), (6, 6, 0, 3)],
    "last tile": [(0, 0, 9, 2), (4, 0, 10, 6)],
    "much later": [(0, 1, 8, 1), (0, 0, 9, 0), (1, 2, 10, 1), (8, 9, 11, 1)],
}


@cases(jobs=list(JOBS), form=["pointers", "descriptors"])
def test_an_output_may_be_a_later_operand(jobs, form):
    arena = whole((12, SIDE, SIDE), f16, -2, 2)
    want = arena.copy()
    for a, b, c, trips in JOBS[jobs]:
        want[c] = small((wide(want[a : a + trips]) @ wide(want[b : b + trips])).sum(0))
    table = i64(JOBS[jobs]) * [2 * TILE, 2 * TILE, 2 * TILE, 1]
    listed_products[(1,)](arena, table, len(table), form, **WITH_PRODUCER)
    check(arena, want)


@tegula.jit
def chain(X, Y, Out, count, trips, stride):
    """Each product is the last tile of the next one's operand."""
    for job in range(count):
        total = tl.zeros((64, 64), tl.float32)
        for k in range(trips):
            total = tl.dot(read(X + (job + k) * stride, (64, 64)), read(Y + k * 4096, (64, 64)), total)
        write(Out + (job + trips) * stride, (total.to(tl.int32) % 3).to(tl.float16))


@pytest.mark.parametrize("direction", [1, -1])
def test_a_failed_guard_keeps_the_order(direction):
    x, y = whole((9, SIDE, SIDE), f16, -2, 2)[::direction], whole((5, SIDE, SIDE), f16, -2, 2)
    want = x.copy()
    for job in range(4):
        want[job + 5] = small((wide(want[job : job + 5]) @ wide(y)).sum(0))
    chain[(1,)](x, y, x, 4, 5, direction * TILE)
    check(x, want)


@tegula.jit
def rewriting_its_table(A, B, Out, Table, count):
    """Each job decides how long the next one is, and wipes its own entry."""
    for job in range(count):
        total = tl.zeros((64, 64), tl.float32)
        for k in range(tl.load(Table + job)):
            total = tl.dot(read(A + k * 4096, (64, 64)), read(B + k * 4096, (64, 64)), total)
        write(Out + job * 4096, total)
        tl.store(Table + job, 6)
        tl.store(Table + job + 1, job % 2 * 3)


@pytest.mark.parametrize("seed", range(3))
def test_both_roles_read_the_same_table(seed, monkeypatch):
    monkeypatch.setenv("TEGULA_SIM_SEED", str(seed))
    a, b, out = whole((6, SIDE, SIDE), f16), whole((6, SIDE, SIDE), f16), blank((5, SIDE, SIDE), np.float32)
    rewriting_its_table[(1,)](a, b, out, i32([2, 5, 5, 5, 5, 5]), 5)
    check(out, [(wide(a[:trips]) @ wide(b[:trips])).sum(0) for trips in (2, 0, 3, 0, 3)])


@tegula.jit
def accumulate(A, B, C, trips, count, stride, FLIPS: tl.constexpr):
    """Adds to one tile of C for each program, `count` times if that is not None."""
    C += tl.program_id(0) * 4096
    for job in range(1 if count is None else count):
        total = tl.zeros((64, 64), tl.float32)
        for k in range(trips):
            total = tl.dot(read(A + k * 4096, (64, 64)), read(B + k * 4096, (64, 64)), total)
        old = read(C + job * stride, (64, 64))
        write(C + job * stride, total + (old.T if FLIPS else old))


@cases(count=[None, 3], flips=[False, True])
def test_a_product_is_added_to_its_output(count, flips):
    a, b, c = whole((6, SIDE, SIDE), f16), whole((6, SIDE, SIDE), f16), whole((5, SIDE, SIDE), np.float32)
    want = c.copy()
    for _ in range(count or 1):
        want = (want.swapaxes(1, 2) if flips else want) + (wide(a) @ wide(b)).sum(0)
    accumulate[(5,)](a, b, c, 6, count, 0, flips)
    check(c, want)


@tegula.jit
def counting(A, B, Out, Count, Sums, trips, WHERE: tl.constexpr):
    total = tl.zeros((64, 64), tl.float32)
    for k in range(trips):
        if WHERE == "first":
            tl.atomic_add(Count, 1)
        total = tl.dot(read(A + k * 4096, (64, 64)), read(B + k * 4096, (64, 64)), total)
        if WHERE == "last":
            tl.atomic_add(Count, 1)
        if WHERE == "tile":
            tl.atomic_add(Sums + k * 4096 + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64), total)
    write(Out + tl.program_id(0) * 4096, total)


@pytest.mark.parametrize("where", ["first", "last", "tile"])
def test_loads_run_ahead_of_an_atomic_whose_result_is_unused(where):
    a, b, out = whole((6, SIDE, SIDE), f16), whole((6, SIDE, SIDE), f16), blank((3, SIDE, SIDE), np.float32)
    count, sums, running = np.zeros(1, i32), np.zeros((6, SIDE, SIDE), np.float32), (wide(a) @ wide(b)).cumsum(0)
    counting[(3,)](a, b, out, count, sums, 6, where)
    check(out, [running[-1]] * 3)
    check(count, [18 * (where != "tile")])
    check(sums, 3 * running * (where == "tile"))


@tegula.jit
def through_a_fresh_entry(A, B, C, Table, Strides, Out, trips, distance):
    tl.store(Table, distance)
    stride = tl.load(Strides)
    total = tl.zeros((64, 64), tl.float32)
    for k in range(trips):
        total = tl.dot(read(matrix_at(A, tl.load(Table)) + k * 4096, (64, 64)), read(B + k * 4096, (64, 64)), total)
        total += tl.load(C + tl.arange(0, 64)[:, None] * stride + tl.arange(0, 64))
    write(Out, total)


@pytest.mark.parametrize("stride", [64, 65])
def test_both_copies_of_a_loop_that_is_compiled_twice_wait_for_a_write(stride):
    a, b, c = whole((4, SIDE, SIDE), f16), whole((3, SIDE, SIDE), f16), whole((SIDE, stride), f32)
    out = blank((SIDE, SIDE), f32)
    through_a_fresh_entry[(1,)](a, b, c, i64([0]), i32([stride]), out, 3, 2 * TILE)
    check(out, (wide(a[1:]) @ wide(b)).sum(0) + 3 * c[:, :SIDE])
