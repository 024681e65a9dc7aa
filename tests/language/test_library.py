"""The functions that are written in the language, or lowered to several ops, against NumPy."""

import math
import re

import numpy as np
import pytest

import tegula.language as tl
from tegula import _core
from tegula.language.extra import libdevice

from ..kernels.arrays import bf16, check, check_bits, f8e4, f8e5, f16, f32, f64, i8, i32, i64, u8, u32, u64
from .snippets import build, evaluate, kernel_of


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def run(expression, shape, dtype, num_warps=4, **inputs):
    """The value of an expression of whole arrays, which has that shape, stored as that dtype."""
    lines = [f"{name} = tl.load({name} + tl.arange(0, {x.size}).reshape({x.shape}))" for name, x in inputs.items()]
    lines += [f"result = {expression}", f"tl.static_assert(result.shape == {shape})"]
    lines += [f"tl.store(out + tl.arange(0, {math.prod(shape)}).reshape({shape}), result)"]
    out = np.zeros(shape, dtype)
    arrays = [x.copy() for x in inputs.values()]
    kernel_of("\n".join(lines), ", ".join(["out", *inputs]))[(1,)](out, *arrays, num_warps=num_warps)
    return out


@pytest.mark.parametrize(
    "shape, dim, dtype, descending",
    [
        ((1,), None, f32, False),
        ((256,), None, f32, True),
        ((4, 32), 1, f16, False),
        ((16, 4), 0, i8, True),
        ((2, 8, 4), -2, u64, False),
        ((8,), 0, np.bool_, False),
    ],
)
def test_sort(device, rng, shape, dim, dtype, descending):
    x = rng.integers(0, 2, shape).astype(dtype) if dtype == np.bool_ else rng.integers(-50, 50, shape).astype(dtype)
    axis = -1 if dim is None else dim
    want = np.sort(x, axis)
    check(run(f"tl.sort(x, {dim}, {descending})", shape, dtype, x=x), np.flip(want, axis) if descending else want)


def test_sort_keeps_every_element_among_nans(device):
    x = np.array([3, np.nan, -0.0, 1, np.nan, 0.0, -np.inf, 2], f32)
    check(np.sort(run("x.sort()", (8,), f32, x=x).view(u32)), np.sort(x.view(u32)))


def test_bitonic_merge(device, rng):
    halves = np.sort(rng.standard_normal((4, 2, 16)).astype(f32))
    x = np.concatenate([halves[:, 0], halves[:, 1, ::-1]], 1)
    check(run("tl.bitonic_merge(x, descending=True)", (4, 32), f32, x=x), np.sort(x)[:, ::-1])


@pytest.mark.parametrize("shape, k, axis", [((64,), 1, 0), ((4, 64), 8, 1), ((2, 16), 16, 1), ((32, 2), 4, 0)])
def test_topk(device, rng, shape, k, axis):
    x = rng.integers(-20, 20, shape).astype(f16)
    want = np.flip(np.sort(x, axis), axis).take(range(k), axis)
    check(run(f"tl.topk(x, {k}, {axis})", want.shape, f32, x=x), want)


@pytest.mark.parametrize("shape, k, axis", [((4, 64), 8, 1), ((16,), 16, 0), ((12, 2), 3, 0), ((7,), 7, 0)])
def test_topk_of_the_smallest(device, rng, shape, k, axis):
    x = rng.integers(-20, 20, shape).astype(i8)
    want = np.sort(x, axis).take(range(k), axis)
    check(run(f"tl.topk(x, {k}, {axis}, descending=False)", want.shape, i8, x=x), want)


def test_squeeze_and_unsqueeze(device):
    x = np.arange(8, dtype=f32).reshape(2, 1, 4)
    check(run("tl.unsqueeze(tl.squeeze(x, -2), -1)", (2, 4, 1), f32, x=x), x.reshape(2, 4, 1))


def test_fdiv_rounds_correctly_or_roughly(device, rng):
    x, y = rng.uniform(1, 99, (2, 256)).astype(f32)
    check(run("tl.fdiv(x, y, ieee_rounding=True)", x.shape, f32, x=x, y=y), x / y)
    check(
        run("tl.fdiv(x, 0.1, ieee_rounding=True)", x.shape, f32, x=x.astype(f16)), x.astype(f16) / np.full(1, 0.1, f32)
    )
    np.testing.assert_allclose(run("tl.fdiv(x, y, approx=True)", x.shape, f32, x=x, y=y), x / y, rtol=3e-7)


@pytest.mark.parametrize(
    "expression, reference",
    [
        ("x.flip()", lambda x, y: x[:, ::-1]),
        ("tl.flip(x, 0)", lambda x, y: x[::-1]),
        ("tl.cat(x.ravel(), y.ravel())", lambda x, y: np.concatenate([x.ravel(), y.ravel()])),
        ("tl.cat(x, y)", lambda x, y: np.concatenate([x, y])),
        ("tl.interleave(x, y)", lambda x, y: np.stack([x, y], -1).reshape(4, 64)),
        ("x.argmax(1)", lambda x, y: x.argmax(1)),
        ("tl.argmin(x, 0, keep_dims=True)", lambda x, y: x.argmin(0)[None]),
        ("tl.min(x, 1, return_indices=True)[0]", lambda x, y: x.min(1)),
        ("tl.cdiv(x, y)", lambda x, y: -(-x // y)),
        ("x ** 5", lambda x, y: x**5),
        ("tl.map_elementwise(lambda a, b, c, d: (a + c, b - d), x, y, pack=2)", lambda x, y: x + y * ([1, -1] * 16)),
        (
            "tl.map_elementwise(lambda *each: each[::-1], x, pack=4)",
            lambda x, y: x.reshape(4, 8, 4)[..., ::-1].reshape(4, 32),
        ),
    ],
)
def test_functions_of_integer_blocks(device, rng, expression, reference):
    x, y = rng.integers(1, 20, (2, 4, 32), i32)
    want = reference(x, y)
    check(run(expression, want.shape, i32, x=x, y=y), want)


def test_argmax_passes_over_nan(device):
    x = np.array([[np.nan, 1, 5, 5], [np.nan] * 4, [-np.inf, np.nan, -np.inf, np.nan], [0, 1, 2, np.nan]], f32)
    check(run("tl.argmax(x, 1)", (4,), i32, x=x), [2, 0, 0, 2])


@pytest.mark.parametrize("dim", [None, 1, -1])
def test_softmax(device, rng, dim):
    x = rng.standard_normal((16, 16)).astype(f32) * 30
    powers = np.exp(x.astype(f64))
    check(run(f"tl.softmax(x, {dim})", x.shape, f32, x=x), powers / powers.sum(dim or 0, keepdims=True), 1e-5)


def test_swizzle2d_walks_bands_column_by_column(device):
    position = np.arange(32, dtype=i32)
    got = run("tl.join(*tl.swizzle2d(n // 4, n % 4, 8, 4, 3))", (32, 2), i32, n=position)
    assert got.tolist() == [[i, j] for band in ([0, 1, 2], [3, 4, 5], [6, 7]) for j in range(4) for i in band]


@pytest.mark.parametrize(
    "seed, offset, words, uniform_bits, normal",
    [
        (0, i32(0), "6627e8d5 e169c58d bc57ac4c 9b00dbd8", 0x3F4C4FD1, 0.046552),
        (42, i32(1), "fcdb2127 53ba6cfd 838f5a6e 744e06fb", 0x3CC937B5, -1.542714),
        (-1, i32(-1), "c25672de 7c03af71 c1b7863e 1d02bb96", 0x3EF6A634, 1.185544),
        (0x123456789ABCDEF, i64(2**32 + 5), "b8b243f7 da8fb9a8 46004299 e54c389c", 0x3F0E9B77, -0.285369),
    ],
)
def test_random_numbers_are_those_of_triton(device, seed, offset, words, uniform_bits, normal):
    kernel = kernel_of(
        """
        offset = tl.load(offset)
        for i, word in enumerate(tl.randint4x(seed, offset)):
            tl.store(words + i, word)
        tl.store(floats, tl.rand(seed, offset))
        tl.store(floats + 1, tl.randn(seed, offset))
        tl.store(floats + 2, tl.rand4x(seed, offset)[0])
        tl.store(floats + 3, tl.randn4x(seed, offset)[0])
        """,
        "seed, offset, words, floats",
    )
    got, floats = np.zeros(4, u32), np.zeros(4, f32)
    kernel[(1,)](seed, np.array([offset]), got, floats)
    assert " ".join(f"{word:08x}" for word in got) == words
    assert floats.view(u32)[[0, 2]].tolist() == [uniform_bits] * 2
    check(floats[[1, 3]], [normal] * 2, 1e-6)


def test_philox_of_64_bit_words_is_numpys(device):
    counter = np.array([5, 6, 7, 2**63 + 8], u64)
    want = np.random.Philox(counter=counter - np.array([1, 0, 0, 0], u64), key=99).random_raw(4)
    inputs = {name: counter[i : i + 1] for i, name in enumerate("abcd")}
    got = run("(lambda w: tl.cat(tl.cat(*w[:2]), tl.cat(*w[2:])))(tl.philox(99, a, b, c, d))", (4,), u64, **inputs)
    check(got, want)


def test_uniform_floats_stay_below_1(device):
    for words in np.array([0, 2**31 - 1, 2**31, 2**32 - 1], u32), np.array([0, 2**63 - 1, 2**63, 2**64 - 1], u64):
        check(run("tl.uint_to_uniform_float(x)", (4,), f32, x=words), f32([0, 1 - 2**-24, 1 - 2**-24, 0]))


E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def encoded(rng, shape, name, packed_axis):
    """Random values of a format, and how they are stored."""
    codes = rng.integers(0, 16, shape, u8)
    if name == "e2m1":
        low, high = (codes.take(range(first, shape[packed_axis], 2), packed_axis) for first in (0, 1))
        return E2M1[codes], low | high << 4
    stored = E2M1[codes].astype({"e4m3": f8e4, "e5m2": f8e5, "bf16": bf16, "fp16": f16}[name])
    return E2M1[codes], stored.view(u8) if name == "e5m2" else stored


@pytest.mark.parametrize(
    "left, right, k_pack",
    [("e2m1", "e4m3", True), ("e5m2", "e2m1", True), ("e2m1", "e2m1", False), ("fp16", "e2m1", True)],
)
def test_dot_scaled(device, rng, left, right, k_pack):
    (a, a_stored), (b, b_stored) = (
        encoded(rng, (32, 64), left, int(k_pack)),
        encoded(rng, (64, 16), right, int(not k_pack)),
    )
    a_scale, b_scale = rng.integers(125, 129, (32, 2), u8), rng.integers(125, 129, (16, 2), u8)
    b_scale[3, 1] = 255
    factors = [np.where(s == 255, np.nan, 2.0 ** (s.astype(int) - 127)).repeat(32, 1) for s in (a_scale, b_scale)]
    call = f"tl.dot_scaled(a, sa, '{left}', b, sb, '{right}', lhs_k_pack={k_pack}, rhs_k_pack={k_pack})"
    check(
        run(call, (32, 16), f32, a=a_stored, b=b_stored, sa=a_scale, sb=b_scale), (a * factors[0]) @ (b * factors[1].T)
    )


@pytest.mark.parametrize("group, is_fp8", [(16, True), (32, True), (16, False)])
def test_dot_scaled_with_either_group_and_an_accumulator(device, rng, group, is_fp8):
    (a, a_stored), (b, b_stored) = encoded(rng, (16, 32), "e2m1", 1), encoded(rng, (32, 16), "bf16", 0)
    scale, acc = (
        rng.choice([0.5, 1.5 if is_fp8 else 1, 2], (16, 32 // group)),
        rng.integers(-9, 9, (16, 16)).astype(f32),
    )
    call = "tl.dot_scaled(a, s, 'e2m1', b, None, 'bf16', c)"
    stored = scale.astype(f8e4) if is_fp8 else (np.log2(scale) + 127).astype(np.uint8)
    check(run(call, (16, 16), f32, a=a_stored, b=b_stored, s=stored, c=acc), a * scale.repeat(group, 1) @ b + acc)


def test_max_num_imprecise_acc_splits_the_product(device, rng):
    a, b = rng.integers(-4, 5, (16, 128)), rng.integers(-4, 5, (128, 16))
    check(run("tl.dot(a, b, max_num_imprecise_acc=32)", (16, 16), f32, a=a.astype(f8e4), b=b.astype(f8e5)), a @ b)
    text = build("x = tl.full((16, 128), s, tl.float8e5)\ntl.dot(x, x.T, max_num_imprecise_acc=32)").ir.text(False)
    assert text.count("= dot ") == 4


def test_fp64_rounds_once_to_fp8(device):
    x = np.array([1.0625 + 2.0**-40, 1.0625, 1.1875 - 2.0**-40, 1e300, -np.inf, np.nan, 2.0**-10 + 2.0**-60, -0.0])
    check(run("x.to(tl.float8e4nv)", (8,), f32, x=x), [1.125, 1, 1.125, 448, -448, np.nan, 2.0**-9, 0])


def test_a_histogram_of_wide_integers_drops_what_would_wrap(device):
    check(run("tl.histogram(x, 4)", (4,), i32, x=np.array([1, 2**32 + 1, -(2**32), 3], i64)), [0, 1, 0, 1])


@pytest.mark.parametrize("dtype", [f32, f64])
def test_libdevice_functions_that_the_language_has(device, dtype):
    x = np.array([0.0, -0.0, 2.5, -3.5, np.inf, -np.inf, np.nan, 0.75], dtype)
    finite = "finitef" if dtype == f32 else "isfinited"
    tests = f"libdevice.isnan(x) * 8 + libdevice.isinf(x) * 4 + libdevice.{finite}(x) * 2 + libdevice.signbit(x)"
    check(run(tests, (8,), i32, x=x), np.isnan(x) * 8 + np.isinf(x) * 4 + np.isfinite(x) * 2 + np.signbit(x))
    check_bits(run("libdevice.copysign(x, y)", (8,), dtype, x=x[::-1], y=x)[2:], np.copysign(x[::-1], x)[2:])
    check(run("libdevice.rint(x) * 16 + libdevice.trunc(x)", (8,), dtype, x=x), np.rint(x) * 16 + np.trunc(x))


@pytest.mark.devices("cpu")
def test_libdevice_picks_the_form_for_the_arguments(device):
    x = np.array([0.5, 2], f64)
    check(run("libdevice.pow(x, 0.1) + x ** -1 + libdevice.ldexp(x, 3)", (2,), f64, x=x), x**0.1 + 1 / x + x * 8, 1e-15)
    for call, symbol in {
        "pow(f32, i32)": "powif",
        "pow(f16, 2.0)": "powf",
        "popc(i64)": "popcll",
        "add_rz(f64, s)": "dadd_rz",
    }.items():
        assert f'"__nv_{symbol}"' in build(f"libdevice.{call}").ir.text(False)


def test_every_libdevice_form_builds():
    for name, forms in libdevice.FORMS.items():
        calls = [", ".join(f"s.to(tl.{each.codegen_name()})" for each in form.parameters) for form in forms]
        results = evaluate("[" + ", ".join(f"libdevice.{name}({arguments})" for arguments in calls) + "]")
        assert [result.dtype for result in results] == [form.result for form in forms], name
    assert tl.extra.cuda.libdevice.tanh is libdevice.tanh


def test_questions_about_the_target():
    build("tl.static_assert(tl.extra.cuda.num_threads() == 256)", {"num_warps": 8})
    for capability in (80, 90):
        body = f"tl.static_assert(tl.target_info.cuda_capability_geq(9) == {capability == 90})"
        build(body, {"capability": capability})


def test_a_combiner_may_make_blocks_that_are_unused_or_of_one_element(device, rng):
    x = rng.integers(-50, 50, (4, 16), i32)
    combine = "lambda a, b: tl.sum(a[None] + b + tl.zeros((1, 1), (a + tl.arange(0, 8)).dtype), 0)"
    check(run(f"tl.reduce(x, 1, {combine})", (4,), i32, x=x), x.sum(1))


def test_a_combiner_may_use_the_kernels_scalars(device, rng):
    x, cap = rng.integers(0, 9, (16,), i32), np.array(40, i32)
    got = run("tl.associative_scan(x, 0, lambda a, b: min(a + b, cap))", (16,), i32, x=x, cap=cap)
    check(got, np.minimum(x.cumsum(), 40))


def test_descriptors_and_scaled_dots_reach_the_ir_whole():
    text = build("""
        rows = tl.make_tensor_descriptor(p, (n, n), (n, 1), (1, 32), "nan")
        x = rows.gather(i32, 0).to(tl.uint8)
        rows.scatter(tl.dot_scaled(x, x[:, :2], "e4m3", x.T, None, "e2m1", fast_math=True, rhs_k_pack=False), i32, 0)
    """).ir.text(False)
    assert re.search(r"descriptor_load .* pad_nan=1 : tile<16x32 x f32>", text) and "descriptor_store" in text
    assert 'a_format="e4m3" a_group=16 b_format="e2m1" b_packed_n=1 fast_math=1 : tile<16x32 x f32>' in text
    assert _core.parse_function(text, "kernel.tile").text(False) == text
