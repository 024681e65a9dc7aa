"""Branches, loops and calls."""

import numpy as np

import tegula
import tegula.language as tl

from .arrays import any_bits, blank, check, f16, f32, i8, i32, i64, stored, strides, u32, varied, whole
from .cases import WARPS, cases
from .tiles import dense, read, strided, write, write_rows


@tegula.jit
def branch(X, Out, Tags, N: tl.constexpr):
    me = tl.program_id(0)
    x, tag = read(X, (N, N)), 0
    if me == 0:
        x = x.T
    elif me % 2 == 1:
        if me > 2:
            x += tl.max(x, 0)[None, :].to(x.dtype)
            tag = 7
        else:
            x = tl.full((N, N), 4, x.dtype)
        tag += me
    write(Out + me * N * N, x)
    tl.store(Tags + me, tag if me != 2 else -1)


@cases(10, n=[1, 8, 64], dtype=[i8, f16, f32, i64], num_warps=WARPS)
def test_branches_merge_tiles_of_different_layouts(n, dtype, num_warps):
    x, out, tags = whole((n, n), dtype, -50, 50), blank((5, n, n), dtype), blank(5, i32)
    branch[(5,)](x, out, tags, n, num_warps=num_warps)
    check(out, [x.T, np.full_like(x, 4), x, x + x.max(0), x])
    check(tags, [0, 1, -1, 10, 0])


@tegula.jit
def guarded(X, Out, n, N: tl.constexpr):
    me = tl.program_id(0)
    if me >= n:
        return
    x = read(X + me * N, (N,))
    if tl.sum(x) < 0:
        tl.store(Out + me * N, -1)
        return
    write(Out + me * N, x)


@cases(n=[4, 512], num_warps=WARPS)
def test_early_returns(n, num_warps):
    x, (out, want) = whole((3, n), i32, 1, 9) * np.array([[1], [-1], [1]], i32), blank((2, 5, n), i32)
    guarded[(5,)](x, out, 3, n, num_warps=num_warps)
    want[0], want[1, 0], want[2] = x[0], -1, x[2]
    check(out, want)


@tegula.jit
def count(Bounds, Out, STEP: tl.constexpr):
    bounds = Bounds + 3 * tl.program_id(0)
    start, stop = tl.load(bounds), tl.load(bounds + 1)
    trips, last = 0, start
    for i in range(start, stop, tl.load(bounds + 2) if STEP is None else STEP):
        trips += 1
        last = i
    write_rows(Out + 2 * tl.program_id(0), (trips, last))


@cases(8, dtype=[i32, i64], step=[None, 1, 4, -1, -3])
def test_loop_bounds(dtype, step):
    far = 2**40 if dtype == i64 else 2**30
    bounds = [
        (0, 0, 1),
        (0, 1, 5),
        (0, 12, 4),
        (-7, 6, 3),
        (9, -4, 2),
        (3, 2, 1),
        (far - 5, far + 6, 2),
        (-far, -far - 4, 1),
    ]
    out = blank((len(bounds), 2), dtype)
    count[(len(bounds),)](np.array(bounds, dtype), out, step)
    ranges = [range(start, stop, step or loaded) for start, stop, loaded in bounds]
    check(out, [(len(r), r[-1] if r else r.start) for r in ranges])


@tegula.jit
def rotate(X, Out, N: tl.constexpr, UNROLL: tl.constexpr):
    a, b, c = read(X, (N,)), read(X + N, (N,)), read(X + 2 * N, (N,))
    older, newer, flag = 1, 2, tl.program_id(0) < 0
    for _ in tl.range(tl.program_id(0), loop_unroll_factor=UNROLL):
        a, b, c = b, c, a
        older, newer, flag = newer, older + newer, not flag
    write_rows(Out + tl.program_id(0) * 3 * N, (a * older, b * newer, tl.where(flag, c, -c)))


@cases(6, n=[1, 64, 1024], unroll=[None, 2, 3], num_warps=WARPS)
def test_carried_values_change_places(n, unroll, num_warps):
    x, out = any_bits((3, n), i32), blank((8, 3, n), i32)
    rotate[(8,)](x, out, n, unroll, num_warps=num_warps)
    numbers = [1, 2, 3, 5, 8, 13, 21, 34, 55]
    for trips in range(8):
        factors = np.array([[numbers[trips]], [numbers[trips + 1]], [1 if trips % 2 else -1]], i32)
        check(out[trips], np.roll(x, -trips, 0) * factors)


@tegula.jit
def turn(X, Y, Out, N: tl.constexpr, Y_STRIDES: tl.constexpr):
    x = read(X, (N, N))
    previous = x
    for _ in range(tl.program_id(0)):
        previous = x
        x = x.T * 3 + tl.load(strided(Y, (N, N), Y_STRIDES))
    write_rows(Out + tl.program_id(0) * 2 * N * N, (x, previous))


@cases(8, n=[2, 16, 64], dtype=[i8, i32], major=["row", "column"], num_warps=WARPS)
def test_a_carried_tile_changes_layout_on_each_trip(n, dtype, major, num_warps):
    x, y, out = varied((n, n), dtype), stored(varied((n, n), dtype), major), blank((4, 2, n, n), dtype)
    turn[(4,)](x, y, out, n, strides(y), num_warps=num_warps)
    previous = x
    for got in out:
        check(got, [x, previous])
        x, previous = x.T * 3 + y, x


@tegula.jit
def walk(X, Out, trips, step, N: tl.constexpr):
    at, total = dense(X, (N,)), tl.zeros((N,), X.dtype.element_ty)
    for _ in range(trips):
        total += tl.load(at)
        at += step
    write_rows(Out, (total, tl.load(at)))


@cases(8, step=[256, 16, 8, 2, 1, 0], dtype=[i8, f16, f32])
def test_a_carried_pointer_loses_its_alignment(step, dtype):
    x, out = whole(1024, dtype), blank((2, 256), dtype)
    walk[(1,)](x, out, 3, step, 256, num_warps=1)
    rows = [x[i * step :][:256] for i in range(4)]
    check(out, [sum(rows[:3]), rows[3]])


@tegula.jit
def ping_pong(A, B, rounds, N: tl.constexpr):
    i = tl.arange(0, N)
    for _ in range(rounds):
        tl.store(B + i, tl.load(A + (i + 1) % N) * 3)
        tl.debug_barrier()
        A, B = B, A


@cases(n__num_warps=[(16, 1), (512, 4)])
def test_pointers_to_different_arguments_change_places(n, num_warps):
    a, b = any_bits(n, u32), blank(n, u32)
    first = a.copy()
    ping_pong[(1,)](a, b, 3, n, num_warps=num_warps)
    check(a, np.roll(first, -2) * 9)
    check(b, np.roll(first, -3) * 27)


@tegula.jit
def nested(X, Out, n, N: tl.constexpr):
    total = tl.zeros((N,), tl.int32)
    for i in range(n):
        inner = tl.full((N,), i, tl.int32)
        for j in range(i, 0, -1):
            if (i + j) % 3 == 0:
                inner += read(X + j * N, (N,))
            else:
                for k in tl.static_range(2):
                    inner = inner * 2 + k
        total = total * 5 + inner
    write(Out, total)


@cases(n=[0, 1, 6], size=[8, 512], num_warps=WARPS)
def test_nested_loops_and_branches(n, size, num_warps):
    x, out, total = any_bits((6, size), i32), blank(size, i32), np.zeros(size, i32)
    nested[(1,)](x, out, n, size, num_warps=num_warps)
    for i in range(n):
        inner = np.full(size, i, i32)
        for j in range(i, 0, -1):
            inner = inner + x[j] if (i + j) % 3 == 0 else inner * 4 + 1
        total = total * 5 + inner
    check(out, total)


@tegula.jit
def invariant_load(X, Out, trips, divisor):
    total = 0
    for _ in range(trips):
        total += tl.load(X + 2**20) // divisor
    tl.store(Out, total)


def test_a_loop_without_trips_touches_nothing():
    out = blank(1, i32)
    invariant_load[(1,)](np.zeros(1, i32), out, 0, 0)
    check(out, [0])


@tegula.jit
def collatz_in_step(X, Out, N: tl.constexpr):
    x, steps = read(X, (N,)), tl.zeros((N,), tl.int32)
    while tl.max(x) > 1:
        steps += x > 1
        x = tl.where(x == 1, 1, tl.where(x % 2 == 0, x // 2, 3 * x + 1))
    write(Out, steps)


@tegula.jit
def collatz(x):
    steps = 0
    while x > 1:
        if x % 2 == 0:
            x //= 2
        else:
            x = 3 * x + 1
        steps += 1
    return steps


@tegula.jit
def collatz_apart(X, Out, N: tl.constexpr):
    write(Out, tl.map_elementwise(collatz, read(X, (N,))))


def collatz_steps(x):
    return 0 if x == 1 else 1 + collatz_steps(3 * x + 1 if x % 2 else x // 2)


@cases(10, form=["while", "map"], n=[1, 32, 512], largest=[1, 12], num_warps=WARPS)
def test_loops_that_depend_on_the_data(form, n, largest, num_warps):
    x, out = whole(n, i32, 1, largest), blank(n, i32)
    (collatz_in_step if form == "while" else collatz_apart)[(1,)](x, out, n, num_warps=num_warps)
    check(out, [collatz_steps(value) for value in x])


@tegula.jit
def ordered(a, b):
    if a < b:
        return a, b, 1
    return b, a, 0


@tegula.jit
def order_pairs(A, B, Out, R: tl.constexpr, C: tl.constexpr):
    write_rows(Out, tl.map_elementwise(ordered, read(A, (R, C)), read(B, (1, C))))


@cases(shape=[(1, 1), (4, 8), (32, 64)], dtype=[i8, f16, f32], num_warps=WARPS)
def test_map_with_branches_and_several_results(shape, dtype, num_warps):
    a, b, out = varied(shape, dtype), varied(shape[1], dtype), blank((3,) + shape, dtype)
    order_pairs[(1,)](a, b, out, *shape, num_warps=num_warps)
    check(out, [np.minimum(a, b), np.maximum(a, b), a < b])


@tegula.jit
def search(Sorted, Keys, Out, n):
    key, low, high = tl.load(Keys + tl.program_id(0)), 0, n
    while low < high:
        middle = (low + high) // 2
        if tl.load(Sorted + middle) < key:
            low = middle + 1
        else:
            high = middle
    tl.store(Out + tl.program_id(0), low)


@cases(n=[1, 2, 100], num_warps=[1, 4])
def test_binary_search(n, num_warps):
    values, keys, out = np.sort(varied(n, f32)), varied(8, f32), blank(8, i32)
    search[(8,)](values, keys, out, n, num_warps=num_warps)
    check(out, np.searchsorted(values, keys))


@tegula.jit
def unrolled(Out, start, stop, step, FACTOR: tl.constexpr):
    """The result depends on each index, and on their order."""
    trace, trips = tl.arange(0, 32).to(tl.int64), 0
    for i in tl.range(start, stop, step, loop_unroll_factor=FACTOR):
        trace, trips = trace * 3 + i, trips + 1
        tl.store(Out + 32, trips)
    tl.store(Out + tl.arange(0, 32), trace)


@cases(
    bounds=[
        *[(0, stop, 1) for stop in (0, 2, 3, 8, 11)],
        (5, -9, 2),
        (-7, 40, 3),
        (20, 3, -2),
        (2**31 - 8, 2**31 - 1, 1),
        (-(2**31), -(2**31) + 2, 1),
        (-(2**31), 2**30, 2**30),
        (2**40, 2**40 + 50, 7),
    ],
    factor=[2, 3, 4],
)
def test_an_unrolled_loop_runs_each_iteration_once(bounds, factor):
    start, stop, step = bounds
    out, want = np.zeros(33, np.int64), np.arange(32)
    compiled = unrolled[(1,)](out, start, stop, tl.constexpr(step) if step < 0 else step, factor)
    for i in range(*bounds):
        want = want * 3 + i
    check(out, [*want, len(range(*bounds))])
    assert compiled.asm["tile"].count("  store ") == factor + 2
