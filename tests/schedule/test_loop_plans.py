"""What the loop scheduler plans for tables, branches and late stores, and that the results stay right."""

import re

import numpy as np
import pytest

import tegula
import tegula.language as tl

from ..kernels.arrays import blank, check, f16, f32, i32, whole, wide
from ..kernels.tiles import read, write

EXECUTORS = ["cpu", "sim", "sim:sm_80"]
LARGEST = 2**31 - 1


@tegula.jit(do_not_specialize=["trips"])
def paged(A, B, Table, Out, trips):
    acc = tl.zeros((64, 64), tl.float32)
    for i in range(trips):
        rows = tl.load(Table + i * 64 + tl.arange(0, 64))
        acc = tl.dot(tl.load(A + rows[:, None] * 64 + tl.arange(0, 64)), read(B + i * 4096, (64, 64)), acc)
    write(Out, acc)


@pytest.mark.parametrize("executor", EXECUTORS)
@pytest.mark.parametrize("trips", [0, 1, 2, 3, 7])
def test_a_table_of_addresses_is_loaded_ahead(trips, executor):
    a, b, table = whole((100, 64), f16), whole((trips, 64, 64), f16), whole((trips, 64), i32, 0, 99)
    out = blank((64, 64), f32)
    with tegula.device(executor):
        plan = paged[(1,)](a, b, table, out, trips).asm["plan"]
    check(out, (wide(a)[table] @ wide(b)).sum(0))
    assert "load 64x64 x f16: cp.async" in plan
    assert executor == "cpu" or "load 64 x i32: into registers, 1 trip ahead" in plan


@tegula.jit(do_not_specialize=["flags", "trips"])
def some_rows(X, Out, flags, trips):
    total = tl.zeros((512,), tl.float32)
    for i in range(trips):
        if (flags >> i) & 1 != 0:
            total += read(X + i * 512, (512,))
    write(Out, total)


@pytest.mark.parametrize("executor", EXECUTORS)
@pytest.mark.parametrize("trips", range(10))
def test_loads_run_several_trips_ahead_under_a_branch(trips, executor):
    """`x` ends with the last row that is wanted, so the simulator would refuse a load of any later one."""
    flags = 0b11011001101
    wanted = [i for i in range(trips) if flags >> i & 1]
    x, out = whole((max(wanted, default=-1) + 1, 512), f32), blank(512, f32)
    with tegula.device(executor):
        plan = some_rows[(1,)](x, out, flags, trips).asm["plan"]
    check(out, x[wanted].sum(0))
    assert "load 512 x f32: into registers, 4 trips ahead" in plan and "unrolled 4 times" in plan


@tegula.jit(do_not_specialize=["start", "stop"])
def nested(A, B, Outer, Inner, Out, Idle, start, stop, STEP: tl.constexpr):
    acc, trip, idle = tl.zeros((64, 64), tl.float32), 0, 0
    for index in range(start, stop, STEP):
        if tl.load(Outer + trip) == 0:
            idle += index % 7
        else:
            if tl.load(Inner + trip) != 0:
                acc = tl.dot(read(A + trip * 4096, (64, 64)), read(B + trip * 4096, (64, 64)), acc)
        trip += 1
    write(Out, acc)
    tl.store(Idle, idle)
    tl.store(Idle + 1, trip)


@pytest.mark.parametrize("executor", EXECUTORS)
@pytest.mark.parametrize(
    "indices",
    [
        range(9),
        range(5, 5),
        range(26, 0, -3),
        range(LARGEST - 8500, LARGEST, 1000),
        range(0, LARGEST, 2**28 + 1),
        range(LARGEST, 0, -(2**28) - 1),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("outer", "inner"),
    [("110111011", "011011110"), ("111111111", "111111111"), ("101010101", "010101010"), ("000000011", "111111111")],
)
def test_idle_trips_are_passed_over_in_nested_branches(outer, inner, indices, executor):
    trips = len(indices)
    outer, inner = (i32(list(map(int, flags[:trips]))) for flags in (outer, inner))
    a, b, out, idle = whole((trips, 64, 64), f16), whole((trips, 64, 64), f16), blank((64, 64), f32), blank(2, i32)
    with tegula.device(executor):
        plan = nested[(1,)](a, b, outer, inner, out, idle, indices.start, indices.stop, indices.step).asm["plan"]
    check(out, (wide(a) @ wide(b))[(outer & inner) != 0].sum(0))
    check(idle, [sum(index % 7 for index, flag in zip(indices, outer, strict=True) if not flag), trips])
    assert "loop: skips its idle trips" in plan


@tegula.jit
def two_outputs(A, B, First, Second, N, K):
    m, n, k = tl.arange(0, 128), tl.program_id(0) * 128 + tl.arange(0, 128), tl.arange(0, 64)
    acc = tl.zeros((128, 128), tl.float32)
    for start in range(0, K, 64):
        acc = tl.dot(tl.load(A + m[:, None] * K + start + k), tl.load(B + (start + k[:, None]) * N + n), acc)
    tl.store(First + m[:, None] * N + n, acc)
    tl.store(Second + m[:, None] * N + n, tl.maximum(acc, 0.0))


@pytest.mark.parametrize("steps", [1, 2, 6])
def test_two_stores_both_leave_under_the_next_tile(steps, monkeypatch):
    monkeypatch.setenv("TEGULA_SIM_MULTIPROCESSORS", "2")  # so that each block has several tiles
    n, k = 128 * 9, 64 * steps
    a, b, first, second = whole((128, k), f16, -2, 2), whole((k, n), f16, -2, 2), *blank((2, 128, n), f16)
    with tegula.device("sim"):
        compiled = two_outputs[(9,)](a, b, first, second, n, k, num_warps=8, num_stages=4)
    check(first, wide(a) @ wide(b))
    check(second, np.maximum(wide(a) @ wide(b), 0))
    assert len(re.findall(r"store .*: TMA, in \d parts? under the next tile", compiled.last.asm["plan"])) == 2


@tegula.jit(do_not_specialize=["start", "stop"])
def long_strides(X, Out, start, stop, STEP: tl.constexpr, WORK: tl.constexpr, ROWS: tl.constexpr):
    total, tile = tl.zeros((ROWS, 64), tl.float32), X
    for _ in range(start, stop, STEP):
        if WORK == "dot":
            total = tl.dot(read(tile, (ROWS, 64)), tl.full((64, 64), 1, tl.float16), total)
        else:
            total += tl.sum(read(tile, (ROWS, 64)).to(tl.float32), 1, keep_dims=True)
        tile += ROWS * 64
    write(Out, total)


@pytest.mark.parametrize("executor", EXECUTORS)
@pytest.mark.parametrize("work, rows", [("dot", 16), ("dot", 64), ("sum", 16)])
@pytest.mark.parametrize(
    "start, stop, step",
    [(-2 * 10**9, 2 * 10**9, 15 * 10**8), (2 * 10**9, -2 * 10**9, -15 * 10**8), (-LARGEST - 1, LARGEST, 2**30)],
)
def test_nothing_is_loaded_for_an_index_that_wraps_back_into_range(start, stop, step, work, rows, executor):
    x, out = whole((len(range(start, stop, step)), rows, 64), f16), blank((rows, 64), f32)
    with tegula.device(executor):
        compiled = long_strides[(1,)](x, out, start, stop, step, work, rows, skip_passes=("specialize-warps",))
    check(out, wide(x).sum((0, 2))[:, None].repeat(64, 1))
    assert "ahead" in compiled.asm["plan"]
