"""Matrix products. Operands are small whole numbers, so every order of summation gives the same result."""

import re

import numpy as np

import tegula
import tegula.language as tl

from .arrays import (
    any_bits,
    bf16,
    blank,
    check,
    f8e4,
    f8e5,
    f16,
    f32,
    f64,
    i8,
    i32,
    normal,
    stored,
    strides,
    u8,
    u32,
    whole,
    wide,
)
from .cases import WARPS, cases
from .tiles import dense, read, strided, write, write_rows

# name: the two operands' dtypes, the result's, and the precision
KINDS = {
    "f16": (f16, f16, f32, None),
    "f16_to_f16": (f16, f16, f16, None),
    "bf16": (bf16, bf16, f32, None),
    "e4m3": (f8e4, f8e4, f32, None),
    "e5m2": (f8e5, f8e5, f32, None),
    "e4m3_e5m2": (f8e4, f8e5, f32, None),
    "e5m2_e4m3_to_f16": (f8e5, f8e4, f16, None),
    "int8": (i8, i8, i32, None),
    "uint8": (u8, u8, i32, None),
    "int8_uint8": (i8, u8, i32, None),
    "uint8_f16": (u8, f16, f32, None),
    "e4m3_int8": (f8e4, i8, f32, None),
    "bf16_e5m2_to_bf16": (bf16, f8e5, bf16, None),
    "f16_bf16": (f16, bf16, f32, "ieee"),
    "f32_f16": (f32, f16, f32, "ieee"),
    "tf32": (f32, f32, f32, "tf32"),
    "ieee": (f32, f32, f32, "ieee"),
    "f64": (f64, f64, f64, None),
}
TENSOR_CORE_KINDS = ["f16", "bf16", "e4m3", "int8", "tf32"]

# How an operand reaches the dot: which axis is contiguous in memory, and whether it passes through tl.trans.
FORMS = ["row", "column", "row_trans", "column_trans"]


@tegula.jit
def operand(X, SHAPE: tl.constexpr, STRIDES: tl.constexpr, TRANS: tl.constexpr):
    if TRANS:
        x = tl.trans(tl.load(strided(X, (SHAPE[1], SHAPE[0]), (STRIDES[1], STRIDES[0]))))
    else:
        x = tl.load(strided(X, SHAPE, STRIDES))
    return x


@tegula.jit
def product(A, B, C, SIZE: tl.constexpr, STRIDES: tl.constexpr, TRANS: tl.constexpr, PRECISION: tl.constexpr):
    a = operand(A, (SIZE[0], SIZE[2]), STRIDES[0], TRANS[0])
    b = operand(B, (SIZE[2], SIZE[1]), STRIDES[1], TRANS[1])
    at = strided(C, (SIZE[0], SIZE[1]), STRIDES[2])
    tl.store(at, tl.dot(a, b, tl.load(at), input_precision=PRECISION, out_dtype=C.dtype.element_ty))


def run_product(a, b, c, precision=None, forms=("row", "row"), c_major="row", num_warps=4):
    a, b, c = stored(a, forms[0].split("_")[0]), stored(b, forms[1].split("_")[0]), stored(c.copy(), c_major)
    trans = tuple(form.endswith("trans") for form in forms)
    size = (*c.shape, a.shape[1])
    product[(1,)](a, b, c, size, (strides(a), strides(b), strides(c)), trans, precision, num_warps=num_warps)
    return c


def check_product(kind, size, **how):
    a_dtype, b_dtype, c_dtype, precision = KINDS[kind]
    m, n, k = size
    k = max(k, 32) if np.dtype(a_dtype).itemsize == 1 else k
    low, high = (-128, 127) if kind == "int8" else (-2, 2)
    a, b, c = whole((m, k), a_dtype, low, high), whole((k, n), b_dtype, low, high), whole((m, n), c_dtype, -99, 99)
    check(run_product(a, b, c, precision, **how), wide(a) @ wide(b) + wide(c))


SMALL = [
    (1, 1, 16),
    (1, 64, 32),
    (32, 1, 16),
    (2, 4, 64),
    (8, 8, 16),
    (16, 8, 16),
    (16, 16, 16),
    (32, 64, 32),
    (16, 128, 64),
]
LARGE = [(64, 8, 16), (64, 16, 32), (64, 64, 64), (64, 32, 128), (128, 64, 16), (128, 128, 32), (256, 16, 32)]


@cases(50, kind=list(KINDS), size=SMALL, a_form=FORMS, b_form=FORMS, num_warps=WARPS)
def test_small_products(kind, size, a_form, b_form, num_warps):
    check_product(kind, size, forms=(a_form, b_form), num_warps=num_warps)


@cases(50, kind=list(KINDS), size=LARGE, a_form=FORMS, b_form=FORMS, c_major=FORMS[:2], num_warps=[2, 4, 8, 16])
def test_large_products(kind, size, a_form, b_form, c_major, num_warps):
    check_product(kind, size, forms=(a_form, b_form), c_major=c_major, num_warps=num_warps)


@cases(20, kind=TENSOR_CORE_KINDS, forms=[(a, b) for a in FORMS[:2] for b in FORMS[:2]])
def test_each_major_order_on_one_warpgroup(kind, forms):
    check_product(kind, (64, 64, 64), forms=forms, num_warps=4)


@cases(
    8,
    kind=TENSOR_CORE_KINDS,
    size__num_warps=[
        ((128, 256, 64), 8),
        ((256, 128, 32), 8),
        ((64, 256, 32), 4),
        ((128, 256, 32), 16),
        ((64, 64, 256), 4),
    ],
    b_form=FORMS[:2],
)
def test_largest_products(kind, size, num_warps, b_form):
    check_product(kind, size, forms=("row", b_form), num_warps=num_warps)


@cases(6, m=[4, 16, 64], precision=["tf32", "ieee"])
def test_tf32_drops_low_bits_and_ieee_keeps_them(m, precision):
    x, identity, zero = normal((m, m * 4), f32), np.eye(m * 4, dtype=f32), np.zeros((m, m * 4), f32)
    want = (x.view(u32) & ~u32(0x1FFF)).view(f32) if precision == "tf32" else x
    check(run_product(x, identity[:, :16], zero[:, :16], precision), want[:, :16])
    check(run_product(identity[:m], x.T, zero[:, :m], precision), want.T[:m])


@cases(precision__tolerance=[("ieee", 1e-5), ("tf32x3", 2e-5), ("bf16x6", 2e-5), ("bf16x3", 1e-3)], m=[16, 64])
def test_precisions_beyond_tf32(precision, tolerance, m):
    a, b, c = normal((m, 32), f32), normal((32, 32), f32), normal((m, 32), f32)
    check(run_product(a, b, c, precision), wide(a) @ wide(b) + c, tolerance)


@cases(dtype=[f16, bf16, f8e5, f32], m=[16, 64])
def test_infinities_and_nans_stay_in_their_rows(dtype, m):
    a, b = whole((m, 32), dtype), whole((32, 16), dtype, 1, 2)
    want = wide(a) @ wide(b)
    a[1, 3], a[5, 31], want[1], want[5] = -np.inf, np.nan, -np.inf, np.nan
    check(run_product(a, b, np.zeros((m, 16), f32)), want)


@tegula.jit
def batched(A, B, C, A_SHAPE: tl.constexpr, B_SHAPE: tl.constexpr, B_STRIDES: tl.constexpr, PRECISION: tl.constexpr):
    b = tl.load(strided(B, B_SHAPE, B_STRIDES))
    write(C, tl.dot(read(A, A_SHAPE), b, input_precision=PRECISION, out_dtype=C.dtype.element_ty))


@cases(
    16,
    kind=TENSOR_CORE_KINDS + ["ieee", "f64"],
    batch=[(1,), (2,), (8,), (2, 2)],
    m__n=[(1, 8), (16, 16), (32, 8), (64, 32)],
    major=FORMS[:2],
    num_warps=WARPS,
)
def test_batches(kind, batch, m, n, major, num_warps):
    a_dtype, b_dtype, c_dtype, precision = KINDS[kind]
    a, b = whole(batch + (m, 32), a_dtype), stored(whole(batch + (32, n), b_dtype), major)
    c = blank(batch + (m, n), c_dtype)
    batched[(1,)](a, b, c, a.shape, b.shape, strides(b), precision, num_warps=num_warps)
    check(c, wide(a) @ wide(b))


@tegula.jit
def accumulate(A, B, V, Out, M: tl.constexpr, N: tl.constexpr, FORM: tl.constexpr):
    a, b = read(A, (M, 32)), read(B, (32, N))
    if FORM == "none":
        c = tl.dot(a, b)
    elif FORM == "constant":
        c = tl.dot(a, b, tl.full((M, N), 5.0, tl.float32))
    elif FORM == "bias":
        c = tl.dot(a, b) + read(V, (1, N))
    elif FORM == "column":
        c = tl.dot(a, b, tl.broadcast_to(read(V, (M, 1)), (M, N)))
    elif FORM == "subtracted":
        c = read(V, (M, N)) - tl.dot(a, b)
    elif FORM == "kept":
        first = tl.dot(a, b)
        c = tl.dot(a, b, first) * first
    else:
        c = tl.dot(a, b) + tl.dot(a + a, b)
    write(Out, c)


ACCUMULATORS = {
    "none": lambda p, v: p,
    "constant": lambda p, v: p + 5,
    "bias": lambda p, v: p + v[0],
    "column": lambda p, v: p + v.ravel()[: len(p), None],
    "subtracted": lambda p, v: v - p,
    "kept": lambda p, v: 2 * p * p,
    "summed": lambda p, v: 3 * p,
}


@cases(21, form=list(ACCUMULATORS), m__n__num_warps=[(16, 32, 2), (64, 64, 4), (128, 32, 8)])
def test_accumulators(form, m, n, num_warps):
    a, b, v, out = whole((m, 32), f16), whole((32, n), f16), whole((m, n), f32, -99, 99), blank((m, n), f32)
    accumulate[(1,)](a, b, v, out, m, n, form, num_warps=num_warps)
    check(out, ACCUMULATORS[form](wide(a) @ wide(b), v))


@tegula.jit
def chained(A, B, C, Out, M: tl.constexpr, N: tl.constexpr, P: tl.constexpr, FORM: tl.constexpr):
    a = read(A, (M, 32))
    first = tl.dot(a, read(B, (32, N)))
    first = tl.minimum(tl.maximum(first, -4), 4).to(a.dtype)
    if FORM == "left":
        write(Out, tl.dot(first, read(C, (N, P))))
    elif FORM == "right":
        write(Out, tl.dot(read(C, (P, M)), first))
    elif FORM == "left_trans":
        write(Out, tl.dot(first.T, read(C, (M, P))))
    else:
        write(Out, tl.dot(first, first.T))


@cases(
    32,
    form=["left", "right", "left_trans", "both"],
    dtype=[f16, bf16, f8e4, i8, f32],
    size=[(32, 32, 8), (64, 64, 64), (64, 32, 128), (128, 64, 16)],
    num_warps=[1, 4, 8],
)
def test_a_product_feeds_another(form, dtype, size, num_warps):
    m, n, p = size
    a, b = whole((m, 32), dtype, -1, 1), whole((32, n), dtype, -1, 1)
    c = whole({"left": (n, p), "right": (p, m)}.get(form, (m, p)), dtype, -2, 2)
    first = np.clip(wide(a) @ wide(b), -4, 4)
    left, right = {"left": (first, c), "right": (c, first), "left_trans": (first.T, c), "both": (first, first.T)}[form]
    out = blank((left.shape[0], right.shape[1]), f32)
    chained[(1,)](a, b, c, out, m, n, p, form, num_warps=num_warps)
    check(out, wide(left) @ wide(right))


@tegula.jit
def computed(A, B, Scale, Out, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, FORM: tl.constexpr):
    a, b = read(A, (M, K)).to(tl.float16), read(B, (K, N)).to(tl.float16)
    if FORM == "scaled":
        a, b = a * read(Scale, (M, 1)), b * read(Scale, (K, 1))
    elif FORM == "indices":
        a = (tl.arange(0, M)[:, None] >= tl.arange(0, K)[None, :]).to(tl.float16)
    elif FORM == "constant":
        b = tl.full((K, N), 2, tl.float16)
    elif FORM == "unpacked":
        packed = read(B, (K // 2, N)).to(tl.int32)
        b = tl.join(packed & 3, packed >> 2).permute(0, 2, 1).reshape(K, N).to(tl.float16)
    write(Out, tl.dot(a, b))


@cases(
    18,
    form=["converted", "scaled", "indices", "constant", "unpacked"],
    dtype=[i8, f8e4, f32],
    size=[(16, 16, 16), (64, 32, 64), (128, 64, 32)],
    num_warps=[2, 4, 8],
)
def test_computed_operands(form, dtype, size, num_warps):
    m, n, k = size
    a, b, scale, out = whole((m, k), dtype), whole((k, n), dtype, -8, 7), whole((128, 1), f16), blank((m, n), f32)
    computed[(1,)](a, b, scale, out, m, n, k, form, num_warps=num_warps)
    a, b = wide(a), wide(b).astype(int)
    a = {"scaled": a * scale[:m], "indices": np.tri(m, k)}.get(form, a)
    unpacked = np.stack([b & 3, b >> 2], 1)[: k // 2].reshape(k, n)
    check(out, a @ {"scaled": b * scale[:k], "constant": np.full_like(b, 2), "unpacked": unpacked}.get(form, b))


@tegula.jit
def epilogue(A, B, Out, M: tl.constexpr, N: tl.constexpr, FORM: tl.constexpr):
    c = tl.dot(read(A, (M, 32)), read(B, (32, N)))
    if FORM == "rows":
        write_rows(Out, (tl.sum(c, 1), tl.max(c, 1), tl.argmax(c, 1)))
    elif FORM == "columns":
        write_rows(Out, (tl.sum(c, 0), tl.max(c, 0), tl.argmax(c, 0)))
    elif FORM == "centred":
        write(Out, c - tl.max(c, 1)[:, None] + tl.min(c, 0)[None, :])
    elif FORM == "scans":
        write_rows(Out, (tl.cumsum(c, 0), tl.cumsum(c, 1, reverse=True)))
    elif FORM == "transposed":
        write(Out, c.T)
    elif FORM == "halves":
        write_rows(Out, tl.split(c.reshape(M, 2, N // 2).permute(0, 2, 1)))
    elif FORM == "pairs":
        write_rows(Out, tl.split(c.reshape(M, N // 2, 2)))
    else:
        tl.atomic_add(dense(Out, (M, N)), c)


EPILOGUES = {
    "rows": lambda c: [c.sum(1), c.max(1), c.argmax(1)],
    "columns": lambda c: [c.sum(0), c.max(0), c.argmax(0)],
    "centred": lambda c: c - c.max(1)[:, None] + c.min(0),
    "scans": lambda c: [c.cumsum(0), c[:, ::-1].cumsum(1)[:, ::-1]],
    "transposed": lambda c: c.T,
    "halves": lambda c: np.hsplit(c, 2),
    "pairs": lambda c: [c[:, ::2], c[:, 1::2]],
    "atomic": lambda c: c,
}


@cases(
    32,
    form=list(EPILOGUES),
    m__n__num_warps=[(8, 4, 4), (32, 32, 4), (64, 64, 4), (64, 32, 8), (128, 16, 4)],
    dtype=[f16, f32],
)
def test_what_follows_a_product(form, m, n, num_warps, dtype):
    a, b = whole((m, 32), f16, -2, 2), whole((32, n), f16, -2, 2)
    want = np.array(EPILOGUES[form](wide(a) @ wide(b)))
    out = (np.zeros if form == "atomic" else blank)(want.shape, dtype)
    epilogue[(1,)](a, b, out, m, n, form, num_warps=num_warps)
    check(out, want.astype(dtype))


@cases(terms=[0, 32, 48, 64, 128], m=[16, 64])
def test_a_limit_on_imprecise_accumulation_keeps_small_terms_beside_a_large_sum(terms, m):
    """Hopper's tensor core keeps fewer bits of an fp8 sum than these need."""

    @tegula.jit
    def kernel(A, B, C, count, M: tl.constexpr, TERMS: tl.constexpr):
        total = tl.full((M, 32), 2.0**20, tl.float32)
        for i in range(count):
            a, b = read(A + i * M * 128, (M, 128)), read(B + i * 32 * 128, (32, 128))
            total = tl.dot(a, b.T, total, max_num_imprecise_acc=TERMS)
        write(C, total)

    a, b, c = whole((3, m, 128), f8e5), whole((3, 32, 128), f8e5), blank((m, 32), f32)
    accumulators = re.findall(r"= dot \S+ \S+ (%\w+)", kernel[(1,)](a, b, c, 3, m, terms).asm["tile"])
    assert len(accumulators) == (4 if terms < 64 else 128 // terms) and len(set(accumulators)) == 1  # all start at zero
    check(c, 2**20 + (wide(a) @ wide(b).swapaxes(1, 2)).sum(0))


@cases(size=[(16, 16), (64, 32), (128, 64)], num_warps=[4, 8])
def test_a_scaled_product_in_a_loop(size, num_warps):
    @tegula.jit
    def kernel(A, AScale, B, BScale, C, count, M: tl.constexpr, N: tl.constexpr):
        total = tl.zeros((M, N), tl.float32)
        for i in range(count):
            a, a_scale = read(A + i * M * 32, (M, 32)), read(AScale + i * M * 2, (M, 2))
            b, b_scale = read(B + i * 64 * N, (64, N)), read(BScale + i * N * 2, (N, 2))
            total = tl.dot_scaled(a, a_scale, "e2m1", b, b_scale, "e5m2", total)
        write(C, total)

    m, n = size
    codes, b, c = whole((3, m, 64), np.uint8, 0, 15), whole((3, 64, n), f8e5), blank(size, f32)
    a = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes & 7] * np.where(codes & 8, -1, 1)
    a_scale, b_scale = (whole((3, rows, 2), np.uint8, 126, 128) for rows in size)
    kernel[(1,)](codes[..., ::2] | codes[..., 1::2] << 4, a_scale, b, b_scale, c, 3, m, n, num_warps=num_warps)
    a_factor, b_factor = (2.0 ** (wide(scale) - 127).repeat(32, 2) for scale in (a_scale, b_scale))
    check(c, ((a * a_factor) @ (wide(b) * b_factor.swapaxes(1, 2))).sum(0))


@cases(dtypes=[(u8, u8), (u8, i8), (i8, u8)], size=[(64, 64, 64), (16, 8, 32), (4, 4, 4)])
def test_bytes_keep_their_signedness(dtypes, size):
    a, b = any_bits((size[0], size[2]), dtypes[0]), any_bits((size[2], size[1]), dtypes[1])
    check(run_product(a, b, np.zeros(size[:2], i32)), wide(a) @ wide(b))


def test_fp16_by_bf16_loses_neither_range_nor_precision():
    a, b = np.diag(np.full(16, 1 + 2.0**-10)).astype(f16), np.full((16, 16), 2.0**100, bf16)
    check(run_product(a, b, np.zeros((16, 16), f32)), wide(a) @ wide(b))
