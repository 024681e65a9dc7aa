"""Loops whose loads may be issued ahead of their trip. Programs of one launch take different numbers of trips."""

import numpy as np

import tegula
import tegula.language as tl

from .arrays import bf16, blank, check, f8e4, f16, f32, i8, i32, rng, stored, strides, whole, wide
from .cases import cases
from .tiles import dense, read, write, write_rows

STAGES = [1, 2, 3, 4, 5]
TILES = [(16, 16, 1), (32, 32, 4), (64, 64, 4), (64, 32, 8), (128, 32, 8)]  # M, N and warps
TRIPS = np.array([0, 1, 2, 3, 7], i32)
MOST = int(TRIPS.max())


def by_trips(terms):
    """For each program, the sum of as many terms as it takes trips."""
    return [terms[:trips].sum(0) for trips in TRIPS]


@tegula.jit
def product(
    A, B, Lengths, Out, a_row, a_column, b_row, b_column,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, MASK: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    length, k = tl.load(Lengths + tl.program_id(0)), tl.arange(0, K)
    if MASK == "vectors":
        length = length // 16 * 16
    a_at = A + tl.arange(0, M)[:, None] * a_row + k[None, :] * a_column
    b_at = B + k[:, None] * b_row + tl.arange(0, N)[None, :] * b_column
    acc = tl.zeros((M, N), Out.dtype.element_ty)
    for done in range(0, length, K):
        a_now, b_now = a_at, b_at
        if STEP == "carried":
            a_at += K * a_column
            b_at += K * b_row
        else:
            a_now, b_now = a_at + done * a_column, b_at + done * b_row
        if MASK == "none":
            a, b = tl.load(a_now), tl.load(b_now)
        else:
            a, b = tl.load(a_now, k[None, :] < length - done, 0.0), tl.load(b_now, k[:, None] < length - done, 0.0)
        acc = tl.dot(a, b, acc, out_dtype=acc.dtype)
    write(Out + tl.program_id(0) * M * N, acc)


@cases(
    48,
    dtype=[f16, bf16, f8e4, i8, f32],
    m__n__num_warps=TILES,
    k=[32, 64],
    a_major=["row", "column"],
    b_major=["row", "column"],
    mask=["none", "vectors", "elements"],
    step=["carried", "indexed"],
    num_stages=STAGES,
)
def test_product(dtype, m, n, num_warps, k, a_major, b_major, mask, step, num_stages):
    lengths = np.maximum(TRIPS * k - {"none": 0, "vectors": 16, "elements": 5}[mask], 0)
    a, b = stored(whole((m, MOST * k), dtype, -2, 2), a_major), stored(whole((MOST * k, n), dtype, -2, 2), b_major)
    out = blank((len(TRIPS), m, n), i32 if dtype == i8 else f32)
    product[(len(TRIPS),)](
        a, b, lengths, out, *strides(a), *strides(b), m, n, k, mask, step, num_warps=num_warps, num_stages=num_stages
    )
    check(out, [wide(a[:, :length]) @ wide(b[:length]) for length in lengths])


@cases(8, dtype=[f16, i8, f32], shift__pitch=[(1, 128), (0, 129), (0, 130), (0, 136), (4, 132)], num_stages=[2, 4])
def test_product_of_misaligned_operands(dtype, shift, pitch, num_stages):
    a, b = whole((64, pitch), dtype)[:, shift:][:, :96], whole((96, pitch), dtype)[:, shift:][:, :64]
    out = blank((64, 64), i32 if dtype == i8 else f32)
    lengths = np.array([96], i32)
    product[(1,)](a, b, lengths, out, *strides(a), *strides(b), 64, 64, 32, "none", "carried", num_stages=num_stages)
    check(out, wide(a) @ wide(b))


@tegula.jit
def variations(A, B, Index, Trips, Out, Side, M: tl.constexpr, N: tl.constexpr, FORM: tl.constexpr):
    """A sum of products over A[trip] and B[trip], with one complication."""
    trips = tl.load(Trips + tl.program_id(0))
    side = Side + tl.program_id(0) * 8 * M * N
    acc, other = tl.zeros((M, N), tl.float32), tl.zeros((M, N), tl.float32)
    fixed, previous, link = read(A, (M, 32)), tl.zeros((M, 32), tl.float16), 0
    for i in range(trips):
        a_at, b_at = dense(A + i * M * 32, (M, 32)), dense(B + i * 32 * N, (32, N))
        if FORM == "gathered_rows":
            a_at = A + read(Index + i * M, (M, 1)) * 32 + tl.arange(0, 32)[None, :]
        elif FORM == "gathered_tiles":
            b_at = dense(B + tl.load(Index + i) % trips * 32 * N, (32, N))
        elif FORM == "linked":
            b_at = dense(B + link * 32 * N, (32, N))
            link = tl.load(Index + link) % trips
        elif FORM == "data_dependent":
            b_at = dense(B + (tl.max(acc).to(tl.int32) & 255) % trips * 32 * N, (32, N))

        if FORM == "padded":
            a = tl.load(a_at, tl.arange(0, 32)[None, :] < 32 - 8 * i, other=2.0)
        elif FORM == "loaded_mask":
            a = tl.load(a_at, read(Index + i * M, (M, 1)) % 2 == 0, other=0.0)
        else:
            a = tl.load(a_at)
        b = tl.load(b_at)

        if FORM == "invariant_operand":
            acc = tl.dot(fixed, b, acc)
        elif FORM == "delayed_operand":
            acc = tl.dot(previous, b, acc)
            previous = a
        elif FORM == "scaled_operand":
            acc = tl.dot(a * i.to(tl.float16), b, acc)
        elif FORM == "rescaled":
            acc = tl.dot(a, b, acc * -2)
        elif FORM == "conditional":
            if i % 3 != 1:
                acc = tl.dot(a, b, acc)
        elif FORM == "two_sums":
            acc = tl.dot(a, b, acc)
            other += tl.dot(fixed, b)
        elif FORM == "lagging":
            other = acc
            acc = tl.dot(a, b, acc)
        elif FORM == "exchanged":
            acc, other = other, tl.dot(a, b, acc)
        else:
            acc += tl.dot(a, b)

        if FORM == "operand_reduced":
            other += tl.sum(a.to(tl.float32), 1)[:, None]
        elif FORM == "sum_reduced":
            other += tl.max(acc, 1)[:, None]
        elif FORM == "stored":
            write(side + i * M * N, acc)
    write_rows(Out + tl.program_id(0) * 2 * M * N, (acc, other))


def vary(form, a, b, index, trips, side):
    """What `variations` computes."""
    m, n = a.shape[1], b.shape[2]
    acc, other, link = np.zeros((m, n)), np.zeros((m, n)), 0
    for i in range(trips):
        rows = index[i * m :][:m]
        left = {
            "gathered_rows": a.reshape(-1, 32)[rows],
            "padded": np.where(np.arange(32) < 32 - 8 * i, a[i], 2),
            "loaded_mask": a[i] * (rows[:, None] % 2 == 0),
            "invariant_operand": a[0],
            "delayed_operand": a[i - 1] * (i > 0),
            "scaled_operand": a[i] * i,
            "conditional": a[i] * (i % 3 != 1),
        }.get(form, a[i])
        right = b[
            {"gathered_tiles": index[i], "linked": link, "data_dependent": int(acc.max()) & 255}.get(form, i) % trips
        ]
        link = index[link] % trips
        before, acc = acc, acc * (-2 if form == "rescaled" else 1) + left @ right
        if form == "exchanged":
            acc, other = other, acc
        other = {
            "two_sums": other + a[0] @ right,
            "lagging": before,
            "operand_reduced": other + left.sum(1)[:, None],
            "sum_reduced": other + acc.max(1)[:, None],
        }.get(form, other)
        if form == "stored":
            side[i] = acc
    return acc, other


FORMS = [
    "plain", "gathered_rows", "gathered_tiles", "linked", "data_dependent", "padded", "loaded_mask",
    "invariant_operand", "delayed_operand", "scaled_operand", "rescaled", "conditional", "two_sums", "lagging",
    "exchanged", "operand_reduced", "sum_reduced", "stored",
]  # fmt: skip


@cases(54, form=FORMS, m__n__num_warps=[(32, 16, 2), (64, 32, 4), (128, 16, 8)], num_stages=STAGES[1:])
def test_variations(form, m, n, num_warps, num_stages):
    a, b, index = whole((MOST, m, 32), f16), whole((MOST, 32, n), f16), rng.permutation(MOST * m).astype(i32)
    out, (side, want_side) = blank((len(TRIPS), 2, m, n), f32), blank((2, len(TRIPS), 8, m, n), f32)
    variations[(len(TRIPS),)](a, b, index, TRIPS, out, side, m, n, form, num_warps=num_warps, num_stages=num_stages)
    check(out, [vary(form, wide(a), wide(b), index, trips, kept) for trips, kept in zip(TRIPS, want_side)])
    check(side, want_side)


@tegula.jit
def ranged(A, B, Bounds, Out, Last, M: tl.constexpr, N: tl.constexpr, STEP: tl.constexpr, STAGES: tl.constexpr):
    me = tl.program_id(0)
    acc, last = tl.full((M, N), 1.0, tl.float32), -1
    for i in tl.range(tl.load(Bounds + 2 * me), tl.load(Bounds + 2 * me + 1), STEP, num_stages=STAGES):
        acc = tl.dot(read(A + i * M * 16, (M, 16)), read(B + i * 16 * N, (16, N)), acc)
        last = i.to(tl.int32)
    write(Out + me * M * N, acc)
    tl.store(Last + me, last)


@cases(10, m__n__num_warps=TILES[:3], step=[1, 3, -1, -2], dtype=[i32, np.int64], stages=STAGES)
def test_nothing_is_loaded_beyond_the_last_trip(m, n, num_warps, step, dtype, stages):
    bounds = [(0, 8), (7, 8), (5, 8), (99, 99), (999, -999)] if step > 0 else [(7, -1), (0, -1), (2, -1), (-999, 999)]
    a, b = whole((8, m, 16), f16), whole((8, 16, n), f16)
    out, last = blank((len(bounds), m, n), f32), blank(len(bounds), i32)
    ranged[(len(bounds),)](a, b, np.array(bounds, dtype), out, last, m, n, step, stages, num_warps=num_warps)
    trips = [list(range(*pair, step)) for pair in bounds]
    check(out, [1 + (wide(a) @ wide(b))[indices].sum(0) for indices in trips])
    check(last, [indices[-1] if indices else -1 for indices in trips])


@tegula.jit
def fixed_trips(A, B, Out, M: tl.constexpr, N: tl.constexpr, TRIPS: tl.constexpr, UNROLL: tl.constexpr):
    acc = tl.zeros((M, N), tl.float32)
    for i in tl.range(TRIPS, loop_unroll_factor=UNROLL):
        acc += tl.dot(read(A + i * M * 16, (M, 16)), read(B + i * 16 * N, (16, N)))
    write(Out, acc)


@cases(10, trips=[0, 1, 2, 5], unroll=[None, 2], m__n__num_warps=TILES[1:3], num_stages=STAGES[1:])
def test_trips_known_when_compiling(trips, unroll, m, n, num_warps, num_stages):
    a, b, out = whole((max(trips, 1), m, 16), f16), whole((max(trips, 1), 16, n), f16), blank((m, n), f32)
    fixed_trips[(1,)](a, b, out, m, n, trips, unroll, num_warps=num_warps, num_stages=num_stages)
    check(out, (wide(a) @ wide(b))[:trips].sum(0))


@tegula.jit
def persistent(A, B, Trips, Out, tiles, M: tl.constexpr, N: tl.constexpr, FLATTEN: tl.constexpr):
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=FLATTEN):
        acc = tl.zeros((M, N), tl.float32)
        for i in range(tl.load(Trips + tile)):
            acc = tl.dot(read(A + i * M * 32, (M, 32)), read(B + (tile + i) * 32 * N, (32, N)), acc)
        write(Out + tile * M * N, acc.to(tl.float16))


@cases(10, m__n__num_warps=TILES, flatten=[False, True], programs=[1, 2], num_stages=STAGES)
def test_a_pipelined_loop_within_another(m, n, num_warps, flatten, programs, num_stages):
    trips = np.array([3, 0, 1, 6, 2], i32)
    a, b, out = whole((6, m, 32), f16), whole((9, 32, n), f16), blank((5, m, n), f16)
    persistent[(programs,)](a, b, trips, out, 5, m, n, flatten, num_warps=num_warps, num_stages=num_stages)
    check(out, [(wide(a[:count]) @ wide(b[tile:][:count])).sum(0) for tile, count in enumerate(trips)])


@tegula.jit
def one_after_another(A, B, Trips, Out, M: tl.constexpr, N: tl.constexpr):
    trips, acc = tl.load(Trips + tl.program_id(0)), tl.zeros((M, N), tl.float32)
    for i in range(trips):
        acc = tl.dot(read(A + i * M * 32, (M, 32)), read(B + i * 32 * N, (32, N)), acc)
    acc -= tl.max(acc, 0)[None, :]
    for i in range(trips, 7):
        acc = tl.dot(read(A + i * M * 32, (M, 32)), read(B + i * 32 * N, (N, 32)).T, acc)
    write(Out + tl.program_id(0) * M * N, acc)


@cases(m__n__num_warps=TILES, num_stages=STAGES)
def test_two_loops_share_an_accumulator(m, n, num_warps, num_stages):
    a, b, out = whole((MOST, m, 32), f16), whole((MOST, 32, n), f16), blank((len(TRIPS), m, n), f32)
    one_after_another[(len(TRIPS),)](a, b, TRIPS, out, m, n, num_warps=num_warps, num_stages=num_stages)
    later = wide(a) @ wide(b).reshape(MOST, n, 32).swapaxes(1, 2)
    check(out, [first - first.max(0) + later[t:].sum(0) for first, t in zip(by_trips(wide(a) @ wide(b)), TRIPS)])


@tegula.jit
def two_products(Q, K, V, Trips, Out, M: tl.constexpr, N: tl.constexpr, SHARED: tl.constexpr):
    q, acc = read(Q, (M, 32)), tl.zeros((M, 32), tl.float32)
    for i in range(tl.load(Trips + tl.program_id(0))):
        k = read(K + i * N * 32, (N, 32))
        scores = tl.dot(q, k.T)
        weights = tl.maximum(scores - tl.max(scores, 1)[:, None] + 4, 0).to(q.dtype)
        acc = tl.dot(weights, k if SHARED else read(V + i * N * 32, (N, 32)), -acc)
    write(Out + tl.program_id(0) * M * 32, acc)


@cases(12, dtype=[f16, bf16, f8e4, f32], m__n__num_warps=TILES[1:], shared=[False, True], num_stages=STAGES)
def test_chained_products_in_a_loop(dtype, m, n, num_warps, shared, num_stages):
    q, (k, v), out = (
        whole((m, 32), dtype, -1, 1),
        whole((2, MOST, n, 32), dtype, -1, 1),
        blank((len(TRIPS), m, 32), f32),
    )
    two_products[(len(TRIPS),)](q, k, v, TRIPS, out, m, n, shared, num_warps=num_warps, num_stages=num_stages)
    scores = wide(q) @ wide(k).swapaxes(1, 2)
    terms = np.maximum(scores - scores.max(2, keepdims=True) + 4, 0) @ wide(k if shared else v)
    signs = (-1) ** np.arange(MOST)[:, None, None]
    check(out, [total * -((-1) ** trips) for total, trips in zip(by_trips(terms * signs), TRIPS)])


@tegula.jit
def powers(X, Step, trips, N: tl.constexpr):
    step = read(Step, (N, N))
    for i in range(trips):
        write(X + (i + 1) * N * N, tl.dot(read(X + i * N * N, (N, N)), step))
        tl.debug_barrier()


@cases(n__num_warps=[(16, 1), (64, 4)], num_stages=[2, 3, 5])
def test_a_trip_loads_what_the_last_one_stored(n, num_warps, num_stages):
    x, order = whole((6, n, n), f16), rng.permutation(n)
    want = [x[0].copy()]
    powers[(1,)](x, np.eye(n, dtype=f16)[:, order].copy(), 5, n, num_warps=num_warps, num_stages=num_stages)
    for _ in range(5):
        want.append(want[-1][:, order])
    check(x, want)


@tegula.jit
def running_sum(X, Y, Trips, Out, width, N: tl.constexpr, STAGES: tl.constexpr):
    i, total = tl.arange(0, N), tl.zeros((N,), tl.float32)
    for row in tl.range(tl.load(Trips + tl.program_id(0)), num_stages=STAGES):
        x = tl.load(X + row * width + i, i < width, other=1).to(tl.float32)
        total += x * tl.load(Y + row) + tl.sum(x)
        tl.store(Out + (tl.program_id(0) * 7 + row) * N + i, total)


@cases(
    14,
    dtype=[i8, f16, f32],
    n__width=[(8, 8), (256, 256), (256, 201), (2048, 2000)],
    stages=STAGES,
    num_warps=[1, 4, 8],
)
def test_a_loop_without_a_product(dtype, n, width, stages, num_warps):
    x, y, (out, want) = whole((MOST, width), dtype), whole(MOST, f32), blank((2, len(TRIPS), MOST, n), f32)
    running_sum[(len(TRIPS),)](x, y, TRIPS, out, width, n, stages, num_warps=num_warps)
    padded = np.pad(wide(x), [(0, 0), (0, n - width)], constant_values=1)
    for rows, trips in zip(want, TRIPS):
        rows[:trips] = (padded * y[:, None] + padded.sum(1)[:, None]).cumsum(0)[:trips]
    check(out, want)


@tegula.jit
def recur_in_memory(X, trips, N: tl.constexpr, STAGES: tl.constexpr):
    at = dense(X, (N,))
    for _ in tl.range(trips, num_stages=STAGES):
        tl.store(at + N, tl.load(at) + tl.load(at + N))
        at += N


@cases(stages=[2, 4])
def test_a_load_is_not_moved_above_a_store_to_the_same_argument(stages):
    x = whole((7, 512), i32)
    want = x.cumsum(0)
    recur_in_memory[(1,)](x, 6, 512, stages)
    check(x, want)


@tegula.jit
def two_loops(Q, K, V, Out, trips, STAGES: tl.constexpr):
    q, acc = read(Q, (128, 64)), tl.zeros((128, 64), tl.float32)
    for i in range(trips):
        acc = tl.dot(q, read(K + i * 4096, (64, 64)), acc)
    for i in tl.range(trips, num_stages=STAGES):
        v = read(V + i * 4096, (64, 64))
        acc = tl.dot(tl.maximum(tl.dot(q, read(K + i * 4096, (64, 64)).T), 0).to(tl.float16), v, acc)
    write(Out, acc)


@cases(stages=[1, 2])
def test_two_warpgroups_share_rings_of_any_depth(stages):
    q, (k, v), out = whole((128, 64), f16, -1, 1), whole((2, 4, 64, 64), f16, -1, 1), blank((128, 64), f32)
    two_loops[(1,)](q, k, v, out, 4, stages, num_warps=8)
    q, k, v = wide(q), wide(k), wide(v)
    check(out, (q @ k + np.maximum(q @ k.transpose(0, 2, 1), 0) @ v).sum(0))


@tegula.jit
def reads_back(A, Written, Read, Out, trips, THEN: tl.constexpr):
    acc = tl.zeros((64, 64), tl.float32)
    for i in range(trips):
        a = read(A + i * 4096, (64, 64))
        acc = tl.dot(a, a, acc)
    write(Written, acc)
    if THEN == "add":
        acc += read(Read, (64, 64))
    elif THEN == "dot":
        acc = tl.dot(read(Read, (64, 64)), read(A, (64, 64)))
    else:
        for i in range(trips):
            acc = tl.dot(read(Read + i * 1024, (16, 64)).T, read(A, (16, 64)), acc)
    write(Out, acc)


@cases(then=["add", "dot", "loop"])
def test_a_store_comes_before_a_later_load_through_another_argument(then):
    a, both, out = whole((4, 64, 64), f16, -1, 1), np.zeros((64, 64), f16), blank((64, 64), f32)
    reads_back[(1,)](a, both, both, out, 4, then)
    a = wide(a)
    first = (a @ a).sum(0)
    looped = first + (first.reshape(4, 16, 64).transpose(0, 2, 1) @ a[0, :16]).sum(0)
    check(out, {"add": 2 * first, "dot": first @ a[0], "loop": looped}[then])
