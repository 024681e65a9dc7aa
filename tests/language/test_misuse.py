"""Each misuse is an error at the user's line, with a caret under the culprit and the chain of calls."""

import functools
import re
import sys
import textwrap

import pytest

import tegula
import tegula.language as tl
from tegula.errors import CompilationError, CompileTimeAssertionFailure, UnsupportedLanguageConstruct
from tegula.frontend import Runtime, build_kernel

from .snippets import build, kernel_of, module_of

BLOCK_POINTER = "b = tl.make_block_ptr(p, (n, n), (n, 1), (0, 0), (16, 32), (1, 0))\n"
DESCRIPTOR = "d = tl.make_tensor_descriptor(p, (n, n), (n, 1), (16, 32))\n"

# The caret spans what stands between [[ and ]], or else the whole last line.
MISUSES = {
    "arithmetic": [
        ("tl.fdiv(s, s, True, True)", "ieee_rounding or approx, not both"),
        ("tl.fdiv(f64, s, approx=True)", "approx only in fp32"),
        ("x = [[i8 + 200]]", "operator +: the constant 200 does not fit int8"),
        ("u8 + -1", "-1 does not fit uint8"),
        ("i32 & 0xFFFFFFFF", "4294967295 does not fit int32"),
        ("i64 + 2**64", "an integer that fits 64 bits"),
        ("x = 2**64", "an integer that fits 64 bits"),
        ("tl.where(i1, i8, 128)", "tl.where: the constant 128 does not fit"),
        ("e4 + i32", "cannot mix fp8e4nv and int32"),
        ("i32 // u32", "cannot mix the signedness"),
        ("i8 / u32", "cannot mix the signedness"),
        ("u64 % i32", "cannot mix the signedness"),
        ("f32 // 2", "operator // takes integers"),
        ("f32 & 1", "operator & takes integers"),
        ("~f32", "operator ~ takes integers"),
        ("i32**-1", "no negative constant exponent"),
        ("p - p", "operator - does not apply to pointer<fp32> and pointer<fp32>"),
        ("p + s", "does not apply"),
        ("n - p", "does not apply"),
        ("p * 2", "does not apply"),
        ("p < 1", "takes numbers"),
        ("f32 + None", "operator + expects a tensor or a number, not None"),
        ("x = 1 + ([[f32 + m]]) * 2", "cannot broadcast the shapes [16] and [16, 32]"),
        ("tl.where(i1, p, q)", "tl.where cannot choose"),
        ("tl.exp(i32)", "tl.exp takes floats, not int32[16]"),
        ("tl.log(p)", "tl.log takes floats"),
        ("tl.sigmoid(i32)", "tl.sigmoid takes floats"),
        ("tl.fdiv(i32, i32)", "tl.fdiv takes floats"),
        ("tl.div_rn(i32, i32)", "tl.div_rn takes floats"),
        ("tl.umulhi(i16, i16)", "32 or 64 bits"),
        ("tl.maximum(f32, f32, True)", "tl.maximum expects tl.PropagateNan"),
        ("libdevice.pow(i32, i32)", "libdevice.pow takes"),
        ("1 // 0", "ZeroDivisionError"),
    ],
    "casts": [
        ("f32.to(tl.int16, bitcast=True)", "they have 32 and 16 bits"),
        ("f32.to(tl.float8e4nv, 'rtz')", "cannot round toward zero to fp8e4nv"),
        ("f16.to(tl.float32, 'rtz')", "only from a float to a narrower one"),
        ("f32.to(tl.float16, 'up')", 'no fp_downcast_rounding "up"'),
        ("p.to(tl.int32)", "cannot convert pointer<fp32> to int32"),
        ("n.to(p.dtype)", "cannot convert int32 to pointer<fp32>"),
        ("f32.to(tl.float8e4b8)", "a supported dtype"),
        ("f32.to('fp16')", "tl.cast expects a supported dtype"),
        ("int(s)", "int() takes a constant"),
    ],
    "shapes": [
        ("tl.squeeze(m, -1)", "axis -1 of fp32[16, 32] has 32"),
        ("tl.squeeze(m, 2)", "there is no axis 2"),
        ("tl.unsqueeze(m, (0, 1))", "expects a compile-time integer"),
        ("tl.zeros((3, 300000), tl.int8)", "each extent counts as the next power of 2"),
        ("tl.arange(4, 4)", "an end above its start"),
        ("tl.arange(0, n)", "tl.arange expects a compile-time integer, not a run-time int32"),
        ("k = 4\ntl.zeros((k,), tl.int8)", "tl.zeros expects a compile-time integer"),
        ("tl.arange(2**31, 2**31 + 4)", "does not fit int32"),
        ("tl.zeros((2048, 1024), tl.int8)", "more than the 1048576 elements"),
        ("m[:, :, None, None] + m.ravel()[:, None] + m.ravel()", "more than the 1048576 elements"),
        ("tl.full((4,), f32, tl.int8)", "fills a block with a scalar"),
        ("tl.program_id(3)", "axis 0, 1 or 2"),
        ("tl.num_programs(-1)", "axis 0, 1 or 2"),
        ("m.reshape(-1)", "must be positive"),
        ("m.reshape(16, 16)", "they hold 512 and 256 elements"),
        ("m.permute(0, 0)", "not an order of the 2 axes"),
        ("f32.T", "rank 2 or more"),
        ("m.expand_dims(3)", "no axis 3"),
        ("m.expand_dims((0, 0))", "one axis twice"),
        ("m.broadcast_to(16, 64)", "cannot broadcast [16, 32] to [16, 64]"),
        ("tl.join(f32, f16)", "tl.join needs one dtype"),
        ("tl.interleave(f32, p + i32)", "while compiling tl.interleave"),
        ("tl.split(m)", "a last axis of extent 2"),
        ("tl.cat(f32, m)", "the shapes [16] and [16, 32] may differ only along axis 0"),
        ("tl.cat(f32, i32)", "tl.cat needs one dtype"),
        ("tl.cat(m, m, dim=2)", "no axis 2"),
        ("tl.roll(f32, s)", "shifts by an integer scalar"),
        ("tl.roll(f32, 1, 1)", "no axis 1"),
        ("tl.gather(m, i32, 0)", "may differ only along axis 0"),
        ("tl.gather(f32, f32, 0)", "integer indices"),
        ("tl.flip(m, 2)", "tl.flip: there is no axis 2"),
        ("tl.sort(s)", "tl.sort: there is no axis"),
        ("tl.topk(f32, 17)", "a constant k from 1 to 16"),
        ("tl.histogram(f32, 4)", "integers of rank 1"),
        ("f32[16]", "the index 16 is out of range for axis 0 of fp32[16]"),
        ("m[0, -33]", "the index -33 is out of range for axis 1"),
        ("f32[0, 0]", "has no axis 1 to index"),
        ("f32[i32]", "pick elements by a block of indices with tl.gather"),
        ("f32[True]", "not with True"),
        ("f32[8:4]", "the slice [8:4] of axis 0 of fp32[16] is empty"),
        ("f32[::0]", "cannot be 0"),
        ("f32[:n]", "a slice needs compile-time integers, not a run-time int32"),
        ("m[..., ...]", "only one `...`"),
        ("tl.multiple_of(m, 4)", "one value for each axis"),
    ],
    "memory": [
        ("tl.atomic_load(q, sem='release')", 'tl.atomic_load has no sem "release"'),
        ("tl.atomic_store(q, 1, sem='acq_rel')", 'tl.atomic_store has no sem "acq_rel"'),
        ("tl.atomic_store(q, i32)", "does not broadcast to a scalar pointer"),
        ("tl.atomic_poll(q, 1, sem='release')", "while compiling tl.atomic_poll"),
        ("tl.atomic_poll(p, 1)", "integers of 16, 32 or 64 bits, not a run-time pointer<fp32>"),
        ("tl.atomic_poll(q, i32)", "int32[16] does not broadcast to pointer<int32>"),
        ("tl.atomic_poll(q, 1, timeout_ns=-1)", "timeout_ns is an integer scalar that is not negative, not -1"),
        ("tl.atomic_poll(q, 1, timeout_ns=s)", "timeout_ns is an integer scalar"),
        ("tl.load(n)", "tl.load takes a pointer, not int32"),
        ("tl.load(None)", "tl.load expects a tensor or a number, not None"),
        ("tl.load(p, other=0.0)", "`other` but no `mask`"),
        ("tl.load(p, i1)", "does not broadcast to a scalar pointer"),
        ("tl.load(p + i32, i8)", "the mask of tl.load must be int1"),
        ("tl.load(p, cache_modifier='.wb')", 'no cache_modifier ".wb"'),
        ("tl.load(p, eviction_policy='soon')", "no eviction_policy"),
        ("tl.load(p, boundary_check=(0,))", "only with a block pointer"),
        ("tl.load(p, maks=True)", "tl.load() got an unexpected keyword argument 'maks'"),
        ("tl.store(p)", "tl.store() missing 1 required"),
        ("tl.store(p, f32)", "does not broadcast to a scalar pointer"),
        ("tl.store(p + i32[:, None], m)", "does not broadcast to the pointer's [16, 1]"),
        ("tl.store(p, p)", "tl.store cannot convert pointer<fp32> to fp32"),
        ("tl.store(p, s, cache_modifier='.ca')", "no cache_modifier"),
        ("tl.atomic_add(p, s, sem='strong')", 'tl.atomic_add has no sem "strong"'),
        ("tl.atomic_add(p, s, scope='grid')", "no scope"),
        ("tl.atomic_xor(p, s)", "tl.atomic_xor does not support fp32"),
        ("tl.atomic_max(p.to(tl.pointer_type(tl.float8e5)), s)", "does not support fp8e5"),
        ("tl.atomic_add(p.to(tl.pointer_type(tl.int1)), 1)", "does not support int1"),
        ("tl.atomic_cas(p, n, s)", "`cmp` is int32"),
        ("tl.make_block_ptr(p, (n,), (1,), (n.to(tl.int64),), (16,), (0,))", "32-bit offsets"),
        ("tl.make_block_ptr(p, (n,), (1, 1), (0,), (16,), (0,))", "needs 1 strides"),
        ("tl.make_block_ptr(p, (n,), (1,), (0,), (n,), (0,))", "compile-time integers"),
        ("tl.make_block_ptr(p, (n,), (1,), (0,), (16,), (1,))", "not an order"),
        ("tl.make_block_ptr(p + i32, (n,), (1,), (0,), (16,), (0,))", "a scalar pointer"),
        (BLOCK_POINTER + "tl.advance(b, (0, 1))", "discarded"),
        (BLOCK_POINTER + "tl.load(b, mask=True)", "not mask or other"),
        (BLOCK_POINTER + "tl.load(b, boundary_check=(2,))", "no axis"),
        (BLOCK_POINTER + "tl.load(b, padding_option='one')", 'pads with "zero" or "nan"'),
        (BLOCK_POINTER.replace("(p,", "(q,") + "tl.load(b, padding_option='nan')", "cannot pad int32 with NaN"),
        (BLOCK_POINTER + "tl.store(b, m.to(tl.float16))", "cannot write a run-time fp16[16, 32]"),
        (BLOCK_POINTER + "tl.store(b, m.T)", "cannot write a run-time fp32[32, 16]"),
        ("tl.make_tensor_descriptor(p, (n,), (n,), (16,))", "the last stride must be the constant 1"),
        ("tl.make_tensor_descriptor(p, (n,), (1,), (2,))", "16 bytes or more"),
        ("tl.make_tensor_descriptor(p, (n, n), (6, 1), (4, 4))", "a multiple of 16 bytes"),
        ("tl.make_tensor_descriptor(p, (n,) * 6, (1,) * 6, (4,) * 6)", "1 to 5 axes"),
        (DESCRIPTOR + "d.load([0])", "needs 2 offsets"),
        (DESCRIPTOR + "d.load([n.to(tl.int64), 0])", "32-bit offsets"),
        (DESCRIPTOR + "d.load([0, 2])", "a multiple of 16 bytes"),
        (DESCRIPTOR + "d.store([0, 0], s)", "it needs the shape [16, 32]"),
        (DESCRIPTOR + "d.atomic_or([0, 0], m)", "does not support fp32"),
        (DESCRIPTOR + "d.gather(i32, 0)", "one row"),
        (DESCRIPTOR + "d.store([0, 0], None)", "a descriptor expects a tensor or a number, not None"),
        (DESCRIPTOR + "d.load([s, 0])", "the offsets must be integer scalars, not a run-time fp32"),
        (DESCRIPTOR + "d.store([0, 0], p + m.to(tl.int32))", "cannot convert pointer<fp32>[16, 32] to fp32"),
        ("tl.make_tensor_descriptor(p, (n, n), (n, 1), (1, 16)).gather(f32, 0)", "int32 row numbers"),
        ("tl.make_tensor_descriptor(p, (n, n), (n, 1), (2048, 1024)).load([0, 0])", "that a block can hold"),
        ("tl.tensor_descriptor(p, (), (), (), 'zero').load([])", "an extent and a stride for each axis"),
        ("tl.make_block_ptr(p, (), (), (), (), ())", "one axis or more"),
    ],
    "products and reductions": [
        ("tl.dot(m, m)", "cannot multiply [16, 32] by [16, 32]"),
        ("tl.dot(f32, f32)", "of 2 or more"),
        ("tl.dot(m.reshape(2, 16, 16), m.reshape(1, 16, 32))", "batch extents"),
        ("tl.dot(m, m.T.to(tl.int16))", "does not support int16"),
        ("tl.dot(m.to(tl.int32), m.T.to(tl.int32))", "does not support int32"),
        ("x = m.to(tl.float16)\ntl.dot(x, x.T, out_dtype=tl.int32)", "gives fp32, fp16 or bf16, not int32"),
        ("tl.dot(m, m.T, m)", "gives fp32[16, 16], but its accumulator is fp32[16, 32]"),
        ("tl.dot(m, m.T, input_precision='best')", "no input_precision"),
        ("tl.dot(m, m.T, input_precision='ieee', allow_tf32=True)", "not both"),
        ("x = m.to(tl.float8e5)\ntl.dot(x, x.T, max_num_imprecise_acc=64)", "outside 0 to K = 32"),
        ("tl.dot_scaled(m, None, 'e3m2', m.T, None, 'bf16')", "no format 'e3m2'"),
        ("tl.dot_scaled(m, None, 'e4m3', m.T, None, 'bf16')", "cannot read fp32[16, 32] as e4m3"),
        ("x = m.to(tl.uint8)\ntl.dot_scaled(x, x, 'e4m3', x.T, None, 'e4m3')", "scales of shape (16, 1)"),
        ("x = m.to(tl.uint8)\ntl.dot_scaled(x, None, 'e2m1', x.T, None, 'e4m3')", "multiply [16, 64] by [32, 16]"),
        ("x = m.to(tl.uint8)\ntl.dot_scaled(x, m[:, :1], 'e4m3', x.T, None, 'e4m3')", "cannot scale by fp32"),
        ("x = m.to(tl.uint8)\ntl.dot_scaled(x, None, 'e4m3', x.T, None, 'e4m3', m)", "its accumulator is fp32[16, 32]"),
        ("tl.dot_scaled(u8, None, 'e4m3', u8, None, 'e4m3')", "of rank 2 or more, not uint8[16]"),
        ("tl.sum(m, 2)", "tl.sum: there is no axis 2"),
        ("tl.sum(p + i32)", "tl.sum takes numbers"),
        ("tl.xor_sum(f32)", "takes integers"),
        ("tl.max(m, return_indices=True)", "needs an axis"),
        ("tl.cumsum(s)", "tl.cumsum: there is no axis 0"),
        ("tl.reduce((f32, m), 0, lambda a, b, c, d: (a, b))", "inputs of one shape"),
        ("tl.reduce(f32, 0, lambda a, b: (a, b))", "1 inputs, but its combine_fn returns 2"),
        ("tl.reduce(f32, 0, lambda a, b: a > b)", "returns int1 for an input of fp32"),
        ("tl.reduce(f32, 0, 'sum')", "a function as combine_fn"),
        ("tl.map_elementwise(lambda x: x, f32, pack=3)", "packs of 3"),
        ("tl.rand(s, i32)", "an integer seed"),
        ("tl.inline_asm_elementwise('', '=r', [i32], tl.int32, True, 1)", "1 output and 1 input constraints"),
        ("tl.inline_asm_elementwise('', '=r,r', [i8], tl.int8, True, 2**63 - 1)", "a pack from 1 to 1024"),
        ("tl.device_print(f32)", "tl.device_print expects a string"),
        ("tl.device_print('\\u00e9')", "ASCII"),
        ("tl.device_print('\\ud800')", "a string that UTF-8 can encode"),
        ("raise ValueError('\\ud800')", "the kernel raises ValueError"),
        ("tl.topk(i8, '\\ud800')", "\\ud800"),
        ("tl.static_assert(n > 0)", "a compile-time condition"),
    ],
    "control flow": [
        ("if [[i1]]: pass", "the condition of `if` must be a scalar"),
        ("x = [[1 if i1 else 2]]", "must be a scalar"),
        ("while [[i1]]: pass", "the condition of `while` must be a scalar"),
        ("if [[n]]: s = p", "`s` is pointer<fp32> if the condition holds, but fp32 if not"),
        ("if [[n]]: m = f32", "`m` is fp32[16] if the condition holds"),
        ("x = [[n if n else e5]]", "the conditional expression is int32 if the condition holds, but fp8e5"),
        ("x = [[n if n else None]]", "cannot choose between"),
        ("if n: y = 1\n[[y]] + 1", "`y` is assigned in only one arm"),
        ("if n: y = 1\nelse: y = p\n[[y]] + 1", "in one arm of a run-time `if`, but"),
        ("y = None\nif n: y = 1\n[[y]] is None", "in one arm of a run-time `if`, but"),
        ("n and i1", "an operand of `and` must be int1"),
        ("not n", "the operand of `not` must be int1"),
        (
            "x = f32\nfor i in [[range(n)]]: x = m",
            "Loop-carried variable `x` is fp32[16] before the loop, but fp32[16, 32]",
        ),
        ("x = 0\n[[while n: x = p]]", "Loop-carried variable `x` is int32"),
        ("x = None\nfor i in range(n): x = s if [[x]] is None else x + s", "is None before a run-time loop"),
        ("for i in range(n): y = 1\n[[y]] + 1", "first assigned inside a run-time loop"),
        ("for i in range(n): pass\n[[i]] + 1", "has no value after it"),
        ("for i in [[range(s)]]: pass", "range takes integer scalars"),
        ("for i in [[range(None)]]: pass", "range expects a tensor or a number"),
        ("for i in [[range(0, n, 0)]]: pass", "cannot be 0"),
        ("for i in [[tl.static_range(n)]]: pass", "tl.static_range needs compile-time integers"),
        ("for i in [[tl.static_range(10**9)]]: pass", "can unroll at most"),
        ("for x in [[f32]]: pass", "cannot loop over a run-time fp32[16]"),
        ("raise ValueError('no')", "the kernel raises ValueError('no')"),
    ],
    "names and calls": [
        ("d = {'a': 1}\nif n: [[d.update]](a=2)", "`update` would change a dict at compile time"),
        ("d = set()\nfor i in range(n): [[d.add]](1)", "`add` would change a set"),
        ("next(iter((1, 2)))", "not an iterator"),
        ("{3: 1}.get(n, 8)", "int32 cannot be the key of a dict or a set"),
        ("sum(f32)", "cannot loop over a run-time fp32[16]"),
        ("math.sqrt(s)", "a compile-time number is needed here"),
        ("tl.abs(**{'x': 1}, x=2)", "the keyword `x` is given twice"),
        ("tl.map_elementwise(max, tl.arange(0, 6), pack=3)", "a pack that is a power of 2"),
        ("x = [[f33]]", "`f33` is not defined"),
        ("x = [[tl.lod]](p)", "did you mean `load`?"),
        ("m.rows", "has no attribute `rows`"),
        ("x = [[PLAIN]] + 1", "not a constexpr"),
        ("[[plain]](n)", "cannot call the plain Python function `plain`"),
        ("n(1)", "cannot call a run-time int32"),
        ("pair(n)", "`pair` needs an argument for `b`"),
        ("pair(n, n, n)", "takes 2 arguments"),
        ("pair(n, n, c=1)", "no parameter `c`"),
        ("pair(n, a=n)", "given `a` twice"),
        ("[[a, b, c]] = pair(n, n)", "cannot unpack a tuple of 2 into 3 names"),
        ("[[a, b]] = f32", "cannot unpack a run-time fp32[16]"),
        ("(1, 2)[2]", "IndexError"),
        ("(1, 2)[n]", "a compile-time integer is needed"),
        ("[[f32.dtype]] = 1", "cannot assign to this part of a run-time fp32[16]"),
        ("[[m[:, :2]]] = f32", "cannot assign fp32[16] to a part of shape [16, 2]"),
        ("def clear(x): [[x]][0] = 0\nclear(f32)", "a change to a part of `x` would not be seen outside"),
        ("def clear(): [[m]][0] = 0\nclear()", "a change to a part of `m` would not be seen outside"),
        ("([[m + 1]])[0] = 0", "a part of what is not a name"),
        ("del [[m[0]]]", "`del` of an item"),
        ("[[n in m]]", "`in` looks through a tuple"),
        ("max(f32)", "reduce a block with tl.max"),
        ("tegula.next_power_of_2(n)", "a compile-time integer is needed"),
    ],
}


@tegula.jit
def pair(a, b):
    return a, b


def culprit_of(snippet):
    """The snippet without its marks, the culprit's line within it, and the culprit's column and text."""
    marked = re.search(r"\[\[(.*)\]\]", snippet)
    text = snippet if marked is None else snippet[: marked.start()] + marked[1] + snippet[marked.end() :]
    start = text.rfind("\n") + 1 if marked is None else marked.start()
    return (
        text,
        text.count("\n", 0, start),
        start - text.rfind("\n", 0, start) - 1,
        marked[1] if marked else text[start:],
    )


@pytest.mark.parametrize("snippet, message", [row for rows in MISUSES.values() for row in rows])
def test_misuse(snippet, message):
    text, line, column, culprit = culprit_of(snippet)
    with pytest.raises(CompilationError) as caught:
        build(text, PLAIN=3, plain=lambda x: x, pair=pair)
    heading, source, caret, *_ = str(caught.value).splitlines()
    assert message in str(caught.value)
    assert f">:{line + 4}:{column + 5}: error: " in heading
    assert source.strip() == text.splitlines()[line]
    assert caret == " " * (4 + column) + "^" + "~" * (len(culprit) - 1)


def error_of(text, kind=CompilationError):
    kernel = module_of(textwrap.dedent(text))["kernel"]
    with pytest.raises(kind) as caught:
        build_kernel(kernel, [Runtime("*fp32"), Runtime("i32")])
    return re.sub(r"<snippet \d+>", "k.py", str(caught.value))


def test_the_report_shows_each_call_and_what_to_change():
    assert error_of("""
        @tegula.jit
        def square(x):
            return tl.dot(x, x)

        @tegula.jit
        def outer(x):
            return 1 + square(x)

        @tegula.jit
        def kernel(p, n):
            if n:
                outer(tl.zeros((16, 32), tl.float16))
        """) == textwrap.dedent("""\
        k.py:4:12: error: tl.dot cannot multiply [16, 32] by [16, 32]
            return tl.dot(x, x)
                   ^~~~~~~~~~~~
        k.py:8:16: note: called from here
            return 1 + square(x)
                       ^~~~~~~~~
        k.py:13:9: note: called from here
            outer(tl.zeros((16, 32), tl.float16))
            ^~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~
        help: transpose the second operand with .T""")


def test_an_error_in_a_combiner_points_into_it():
    report = error_of("""
        @tegula.jit
        def kernel(p, n):
            tl.reduce(tl.zeros((4,), tl.float32), 0, lambda a, b: a + tl.load(p))
        """)
    assert report.startswith("k.py:4:63: error: the function given to tl.reduce can only compute on scalars")
    assert "k.py:4:5: note: called from here" in report


@pytest.mark.parametrize(
    "ending, message",
    [
        ("return tl.cast(1.0, tl.float8e5)", "is int32 if the condition holds, but fp8e5"),
        ("pass", "but None on another"),
    ],
)
def test_all_returns_have_one_type(ending, message):
    report = error_of(f"""
        @tegula.jit
        def choose(n):
            if n:
                return 1
            {ending}

        @tegula.jit
        def kernel(p, n):
            choose(n)
        """)
    assert "the returned value" in report and message in report and "k.py:10:5: note: called from here" in report


@pytest.mark.parametrize("python_limit", [500, 3000])
def test_endless_recursion_gives_a_short_report(python_limit, request):
    request.addfinalizer(functools.partial(sys.setrecursionlimit, sys.getrecursionlimit()))
    sys.setrecursionlimit(python_limit)
    report = error_of("""
        @tegula.jit
        def kernel(p, n):
            if n:
                kernel(p, n - 1)
        """)
    assert report.startswith("k.py:5:9: error: calls are nested more than") and len(report.splitlines()) < 50


@pytest.mark.parametrize("write", ["tl.store(r, 1)", "tl.atomic_add(r, 1)", "tl.atomic_store(r, 1)"])
def test_nothing_is_written_through_a_const_pointer(write):
    kernel = kernel_of(f"r = p + tl.arange(0, 4)\nfor i in range(n):\n    r += 4\n    {write}", "p: tl.const, n")
    with pytest.raises(CompilationError, match=r"cannot write through `p`, which is annotated tl\.const"):
        build_kernel(kernel, [Runtime("*fp32"), Runtime("i32")])


def test_a_value_cannot_escape_its_branch_in_a_python_object():
    box = []
    keep, fetch = tegula.constexpr_function(box.append), tegula.constexpr_function(box.pop)
    with pytest.raises(CompilationError, match=r">:5:1\d: error"):
        build("if n: keep(s + 1)\nif 1: s = fetch() * 2", keep=keep, fetch=fetch)


def test_special_kinds_of_error():
    with pytest.raises(CompileTimeAssertionFailure, match=r"tl\.static_assert failed: 16 rows"):
        build("tl.static_assert(m.shape[0] > 16, f'{m.shape[0]} rows')")
    for statement in ("import os", "try: pass\nexcept: pass", "global g", "x = {1}"):
        with pytest.raises(UnsupportedLanguageConstruct, match="not supported in a kernel"):
            build(statement)


def test_the_language_works_only_in_kernels():
    with pytest.raises(CompilationError, match="only be called inside a kernel"):
        tl.arange(0, 4)
    with pytest.raises(CompilationError, match="only be called inside a kernel"):
        tl.softmax(1)


def test_a_tensor_cannot_be_used_in_a_later_kernel():
    kept = []
    build("keep(s)", keep=tegula.constexpr_function(kept.append))
    with pytest.raises(CompilationError, match="a tensor of this kernel"):
        build("s + fetch()", fetch=tegula.constexpr_function(lambda: kept[0]))


def test_a_function_without_source():
    scope = {}
    exec("def kernel(): pass", scope)
    with pytest.raises(CompilationError, match="cannot read the source of kernel"):
        build_kernel(tegula.jit(scope["kernel"]), [])
