"""Extents that are not powers of two. Arrays are as large as their tiles, so an access to the padding is a fault."""

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.tools.tensor_descriptor import TensorDescriptor

from .arrays import (
    EACH_WIDTH,
    bf16,
    blank,
    check,
    check_with_signs,
    f8e4,
    f16,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    stored,
    strides,
    u8,
    u32,
    varied,
    whole,
    wide,
)
from .cases import WARPS, cases
from .tiles import dense, read, strided, write, write_rows

SHAPES = [(3,), (96,), (781,), (5, 7), (12, 80), (64, 3), (33, 32), (3, 5, 6)]
on_a_gpu = pytest.mark.devices("sim", "cuda")


@tegula.jit
def masked_copy(X, Out, SHAPE: tl.constexpr):
    x = read(X, SHAPE)
    write(Out, tl.load(dense(X, SHAPE), x > 0, 7))
    tl.store(dense(Out + x.numel, SHAPE), x, x < 0)


@cases(12, shape=SHAPES, dtype=EACH_WIDTH, num_warps=WARPS)
def test_loads_and_stores(shape, dtype, num_warps):
    x, out = varied(shape, dtype), np.ones((2, *shape), dtype)
    masked_copy[(1,)](x, out, shape, num_warps=num_warps)
    check(out, [np.where(x > 0, x, 7), np.where(x < 0, x, 1)])


@tegula.jit
def atomics(X, Out, SHAPE: tl.constexpr):
    added = tl.atomic_add(dense(X, SHAPE), 2)
    write_rows(Out, (added, tl.atomic_cas(dense(X, SHAPE), tl.full(SHAPE, 2, added.dtype), added + 9)))


@cases(shape=SHAPES[:4], dtype=[i32, f16, f32, i64], num_warps=[1, 4])
def test_atomics(shape, dtype, num_warps):
    x, out = whole(shape, dtype, -1, 1), blank((2, *shape), dtype)
    before = x.copy()
    atomics[(1,)](x, out, shape, num_warps=num_warps)
    check(out, [before, before + 2])
    check(x, np.where(before == 0, 9, before + 2))


@tegula.jit
def fold(X, Out, SHAPE: tl.constexpr, AXIS: tl.constexpr, FOLD: tl.constexpr):
    write(Out, FOLD(read(X, SHAPE), AXIS))


@tegula.jit
def product(x, axis):
    return tl.reduce(x, axis, lambda a, b: a * b)


@tegula.jit
def conjunction(x, axis):
    return tl.reduce(x, axis, lambda a, b: a & b)


@tegula.jit
def sum_and_count(x, axis):
    """No padding is an identity of this."""
    return tl.reduce(x, axis, lambda a, b: a + b + 1)


# With the range of the elements, which leaves out the zero that a load pads with.
FOLDS = {
    "sum": (tl.sum, np.sum, [i32, f32, f16], (-3, 3)),
    "max": (tl.max, np.max, [i8, i64, f32, f64], (-90, -1)),
    "min": (tl.min, np.min, [u32, i32, bf16], (1, 90)),
    "product": (product, np.prod, [i32, f32], (1, 1)),
    "and": (conjunction, np.bitwise_and.reduce, [i16, u32], (6, 7)),
    "user": (sum_and_count, lambda x, axis: np.sum(x + 1, axis) - 1, [i32, f32], (-3, 3)),
}
AXES = [(shape, axis) for shape in SHAPES for axis in [*range(len(shape)), None][len(shape) == 1 :]]


@cases(36, name__dtype=[(name, d) for name, row in FOLDS.items() for d in row[2]], shape__axis=AXES, num_warps=WARPS)
def test_reductions(name, dtype, shape, axis, num_warps):
    function, reference, _, bounds = FOLDS[name]
    x = whole(shape, dtype, *bounds)
    want = np.asarray(reference(wide(x), axis))
    out = blank(want.shape, f64)
    fold[(1,)](x, out, shape, axis, function, num_warps=num_warps)
    check(out, want)


@tegula.jit
def nan_wins(x, axis):
    return tl.reduce(x, axis, lambda a, b: tl.maximum(a, b, tl.PropagateNan.ALL))


@cases(name=["sum", "max", "min", "nan_wins"])
def test_padding_changes_no_special_value(name):
    x, out = np.repeat(np.array([[-0.0], [np.nan], [np.inf], [-np.inf]], f32), 21, 1), blank(4, f32)
    fold[(1,)](x, out, x.shape, 1, getattr(tl, name, nan_wins))
    check_with_signs(out, x[:, 0])


@cases(shape__axis=[row for row in AXES if row[1] is not None], dtype=[i32, f32, f16], num_warps=WARPS)
def test_argmax(shape, axis, dtype, num_warps):
    x = whole(shape, dtype, -90, -1)
    out = blank(np.shape(x.argmax(axis)), i32)
    fold[(1,)](x, out, shape, axis, tl.argmax, num_warps=num_warps)
    check(out, x.argmax(axis))


@tegula.jit
def scans(X, Out, SHAPE: tl.constexpr, AXIS: tl.constexpr, REVERSE: tl.constexpr):
    x = read(X, SHAPE) + 1
    write_rows(Out, (tl.cumsum(x, AXIS, REVERSE), tl.associative_scan(x, AXIS, lambda a, b: a, REVERSE)))


@cases(16, shape__axis=[row for row in AXES if row[1] is not None], reverse=[True, False], num_warps=WARPS)
def test_scans(shape, axis, reverse, num_warps):
    x, out = whole(shape, i32, -50, 50), blank((2, *shape), i32)
    scans[(1,)](x, out, shape, axis, reverse, num_warps=num_warps)
    turn = (lambda a: np.flip(a, axis)) if reverse else (lambda a: a)
    check(out, [turn(turn(x + 1).cumsum(axis)), np.broadcast_to(turn(x + 1).take([0], axis), shape)])


@tegula.jit
def multiply(
    A, B, C, Out, SA: tl.constexpr, SB: tl.constexpr, A_BY: tl.constexpr, B_BY: tl.constexpr, HOW: tl.constexpr
):
    a, b = tl.load(strided(A, SA, A_BY)), tl.load(strided(B, SB, B_BY))
    if HOW == "computed":  # which makes the padding infinite
        a, b = (2 / a.to(tl.float32)).to(a.dtype), (2 / b.to(tl.float32)).to(b.dtype)
    acc = read(C, (*SA[:-1], SB[-1]))
    write(Out, tl.dot(a, b, acc, max_num_imprecise_acc=32 if HOW == "chunked" else None, out_dtype=acc.dtype))


DOTS = [(64, 96, 80), (192, 40, 24), (80, 24, 200), (3, 5, 7), (20, 33, 12), (128, 48, 136), (3, 17, 48, 9)]


@cases(
    24,
    extents=DOTS,
    dtype__how=[(d, how) for d in (f16, f32, i8, f8e4) for how in ("loaded", "computed")] + [(f64, "computed")],
    major=["row", "column"],
    num_warps=[1, 4, 8],
)
def test_dot(extents, dtype, how, major, num_warps):
    *batch, m, k, n = extents
    if dtype == f64 or num_warps == 1:
        m, n = min(m, 24), min(n, 24)
    if dtype == f32:  # for the GPUs with the least shared memory
        m, k = min(m, 80), min(k, 24)
    a, b = (
        stored(np.array([-2, -1, 1, 2])[whole((*batch, *s), i32, 0, 3)].astype(dtype), major) for s in ((m, k), (k, n))
    )
    c = whole((*batch, m, n), {i8: i32, f64: f64}.get(dtype, f32))
    out = blank(c.shape, c.dtype)
    multiply[(1,)](a, b, c, out, a.shape, b.shape, strides(a), strides(b), how, num_warps=num_warps)
    check(out, c + (wide(a) @ wide(b) if how == "loaded" else (2 / wide(a)) @ (2 / wide(b))))


def test_dot_in_chunks():
    a, b, c, out = whole((64, 112), f8e4), whole((112, 24), f8e4), whole((64, 24), f32), blank((64, 24), f32)
    multiply[(1,)](a, b, c, out, a.shape, b.shape, strides(a), strides(b), "chunked")
    check(out, c + wide(a) @ wide(b))


@tegula.jit
def reshape(X, Out, SHAPE: tl.constexpr, NEW: tl.constexpr):
    write(Out, tl.reshape(read(X, SHAPE), NEW) + 1)


RESHAPES = [
    ((3, 64), (192,)),
    ((64, 3), (192,)),
    ((16, 96), (16, 2, 48)),
    ((16, 96), (16, 48, 2)),
    ((5, 6), (6, 5)),
    ((7, 12, 10), (7, 3, 8, 5)),
    ((3, 5, 7, 4), (1, 21, 5, 4)),
    ((1, 45), (3, 3, 1, 5)),
    ((48, 96), (4608,)),
]


@cases(18, shape__new=RESHAPES + [pair[::-1] for pair in RESHAPES], dtype=[i8, i16, i32, i64], num_warps=WARPS)
def test_reshape(shape, new, dtype, num_warps):
    x, out = varied(shape, dtype), blank(new, dtype)
    reshape[(1,)](x, out, shape, new, num_warps=num_warps)
    check(out, x.reshape(new) + dtype(1))


@tegula.jit
def rearrange(X, Index, Out, Counts):
    x = read(X, (6, 10))
    first, second = tl.split(tl.join(x, tl.flip(x)))
    write_rows(Out, (first.T.T, second, tl.gather(x, read(Index, (6, 10)), 1)))
    write(Counts, tl.histogram(tl.ravel(x), 7))


def test_rearrangements_and_histogram():
    x, index, out, counts = whole((6, 10), i32, 0, 8), whole((6, 10), i32, 0, 9), blank((3, 6, 10), i32), blank(7, i32)
    rearrange[(1,)](x, index, out, counts)
    check(out, [x, x[:, ::-1], np.take_along_axis(x, index, 1)])
    check(counts, np.bincount(x.ravel(), minlength=9)[:7])


@tegula.jit
def order(X, Out, Top, SHAPE: tl.constexpr, AXIS: tl.constexpr, DOWN: tl.constexpr, K: tl.constexpr):
    write(Out, tl.sort(read(X, SHAPE), AXIS, DOWN))
    write(Top, tl.topk(read(X, SHAPE), K, AXIS))


@cases(
    shape__axis__k=[((7,), 0, 7), ((100,), 0, 4), ((6, 5), 0, 5), ((3, 16), 1, 3), ((3, 12, 2), 1, 1)],
    dtype=[u8, i32, f16, f32],
    down=[False, True],
)
def test_sort_and_topk(shape, axis, k, dtype, down):
    x = varied(shape, dtype)
    falling = np.flip(np.sort(x, axis), axis)
    out, top = blank(shape, dtype), blank(falling.take(range(k), axis).shape, dtype)
    order[(1,)](x, out, top, shape, axis, down, k)
    check(out, falling if down else np.sort(x, axis))
    check(top, falling.take(range(k), axis))


def test_sort_loses_no_nan():
    x, out = np.array([3, np.nan, -np.inf, np.inf, 1], f32), blank(5, f32)
    order[(1,)](x, out, blank(1, f32), (5,), 0, False, 1)
    check(np.sort(out), np.sort(x))


@tegula.jit
def halvings(n):
    """Never ends for 0."""
    count = 0
    while n != 1:
        n, count = n // 2, count + 1
    return count


@tegula.jit
def by_element(X, Out):
    x = read(X, (37,))
    tl.device_assert(x > 0, "x must be positive")
    write(Out, tl.map_elementwise(halvings, x))
    write(Out + 37, tl.arange(2**31 - 3, 2**31))


def test_the_padding_neither_loops_nor_fails_an_assertion():
    x, out = whole(37, i32, 1, 1000), blank(40, i32)
    by_element[(1,)](x, out, debug=True, sanitize_overflow=False)
    check(out, [*np.log2(x).astype(i32), 2**31 - 3, 2**31 - 2, 2**31 - 1])


@tegula.jit
def show(X):
    tl.device_print("x", read(X, (3, 10)), tl.arange(0, 3))


def test_print_leaves_out_the_padding(capfd):
    show[(1,)](np.full((3, 10), 5, i32))
    want = [f"pid (0, 0, 0) idx ({i}, {j}) x: (operand 0) 5" for i, j in np.ndindex(3, 10)]
    want += [f"pid (0, 0, 0) idx ({i}) x: (operand 1) {i}" for i in range(3)]
    assert sorted(capfd.readouterr().out.splitlines()) == sorted(want)


@tegula.jit
def load_in_ptx(X, Out, PACK: tl.constexpr):
    x = tl.inline_asm_elementwise("ld.global.b32 $0, [$1];", "=r,l", [dense(X, (150,))], tl.int32, True, PACK)
    write(Out, x)


@on_a_gpu
def test_inline_ptx_does_not_follow_the_padding_into_memory():
    x, out = varied(150, i32), blank(150, i32)
    load_in_ptx[(1,)](x, out, 1)
    check(out, x)


@tegula.jit
def copy_blocks(view, X, Out):
    block = tl.make_block_ptr(X, (30, 112), (112, 1), (20, 80), (12, 48), (1, 0))
    x = view.load([20, 80]) + tl.load(block, boundary_check=(0, 1))
    tl.make_tensor_descriptor(Out, [30, 112], [112, 1], [12, 48]).store([3, 16], x)


def test_descriptors_and_block_pointers():
    x, out = whole((30, 112), f16), np.ones((30, 112), f16)
    copy_blocks[(1,)](TensorDescriptor.from_tensor(x, [12, 48]), x, out)
    want = np.ones_like(out)
    want[3:15, 16:64] = np.pad(2 * x[20:, 80:], ((0, 2), (0, 16)))
    check(out, want)
