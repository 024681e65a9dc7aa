"""Inline PTX, which `cpu` hands to `sim`, and what the language builds on it."""

import itertools
import re

import numpy as np
import pytest

import tegula
import tegula.language as tl

from .arrays import any_bits, blank, check, check_bits, f16, f32, i32, i64, normal, u8, u32, whole
from .cases import WARPS, cases
from .tiles import read, write


@cases(shape=[(4,), (512,), (16, 64)], num_warps=WARPS)
def test_four_bytes_at_a_time_give_results_of_two_widths(shape, num_warps):
    @tegula.jit
    def kernel(X, High, Wide, SHAPE: tl.constexpr):
        high, wide = tl.inline_asm_elementwise(
            """{ .reg .b32 shifted;
                 shr.u32 shifted, $5, 4;  and.b32 $0, shifted, 0x0f0f0f0f;
                 bfe.u32 $1, $5, 0, 8;  bfe.u32 $2, $5, 8, 8;  bfe.u32 $3, $5, 16, 8;  bfe.u32 $4, $5, 24, 8; }""",
            "=r,=r,=r,=r,=r,r",
            [read(X, SHAPE)],
            (tl.uint8, tl.int32),
            is_pure=True,
            pack=4,
        )
        write(High, high)
        write(Wide, wide)

    x, high, wide = any_bits(shape, u8), blank(shape, u8), blank(shape, i32)
    kernel[(1,)](x, high, wide, shape, num_warps=num_warps)
    check(high, x >> 4)
    check(wide, x)


@cases(rows=[1, 8, 64], num_warps=[1, 4])
def test_packed_operands_broadcast(rows, num_warps):
    @tegula.jit
    def kernel(X, Y, Out, ROWS: tl.constexpr):
        operands = [read(X, (ROWS, 1)), read(Y, (1, 32))]
        write(Out, tl.inline_asm_elementwise("sub.f16x2 $0, $1, $2;", "=r,r,r", operands, tl.float16, True, 2))

    x, y, out = normal((rows, 1), f16), normal((1, 32), f16), blank((rows, 32), f16)
    kernel[(1,)](x, y, out, rows, num_warps=num_warps)
    check_bits(out, x - y)


def test_wide_registers_labels_and_scalars():
    @tegula.jit
    def kernel(X, Out, factor):
        text = "{ .reg .pred p; mul.wide.s32 $0, $1, $2; setp.ge.s64 p, $0, 0; @p bra done; neg.s64 $0, $0; done: }"
        write(Out, tl.inline_asm_elementwise(text, "=l,r,r", [read(X, (512,)), factor], tl.int64, True, 1))

    x, out = any_bits(512, i32), blank(512, i64)
    kernel[(1,)](x, out, -77777)
    check(out, np.abs(x.astype(i64) * 77777))


def test_an_impure_statement_runs_though_its_result_is_unused():
    @tegula.jit
    def kernel(Counts):
        pointers = Counts + tl.arange(0, 128)
        for _ in range(3):
            tl.inline_asm_elementwise("atom.global.add.u32 $0, [$1], 2;", "=r,l", [pointers], tl.int32, False, 1)

    counts = np.zeros(128, u32)
    kernel[(1,)](counts)
    check(counts, np.full(128, 6))


@pytest.mark.devices("cpu", "sim")
@pytest.mark.parametrize(
    "text, report",
    [
        ("frobnicate.b32 $0, $1;", "does not know the instruction `frobnicate.b32`"),
        ("add.s32 $0, $1, missing;", "`missing` is not declared"),
        ("mov.b32 $0, $1;\n\nadd.s32 $0, $1;", "it has too few operands"),
        ("mov.b32 $0, $1", "expected `;`"),
        ("mov.b32 $0, $1; bra nowhere;", "there is no label `nowhere`"),
    ],
)
def test_ptx_that_the_simulator_cannot_read_is_reported_at_its_line(text, report):
    @tegula.jit
    def kernel(X, TEXT: tl.constexpr):
        x = tl.load(X)
        y = tl.inline_asm_elementwise(TEXT, "=r,r", [x], tl.int32, True, 1)
        tl.store(X, y + 1)

    with pytest.raises(tegula.errors.PTXASError, match=rf"test_inline_ptx.py:\d+.*{report}.*\n.* y = tl.inline_asm"):
        kernel[(1,)](np.zeros(1, i32), text)


def test_dependent_launches_see_what_the_one_before_wrote(capability):
    @tegula.jit
    def step(X, Out):
        i = tl.program_id(0) * 256 + tl.arange(0, 256)
        tl.extra.cuda.gdc_wait()
        x = tl.load(X + 1023 - i)
        tl.extra.cuda.gdc_launch_dependents()
        tl.store(Out + i, x + 1)

    x, middle, out = whole(1024, f32), blank(1024, f32), blank(1024, f32)
    step[(4,)](x, middle, launch_pdl=True)
    ptx = step[(4,)](middle, out, launch_pdl=True).asm["ptx"]
    check(out, x + 2)
    if capability < 90:  # where launches never overlap
        assert "griddepcontrol" not in ptx
        return
    order = [ptx.index(text) for text in ("control.wait", "ld.global", "control.launch_dependents", "st.global")]
    assert order == sorted(order)


@tegula.jit
def chained_product(A, B, C, K, IN_BRANCH: tl.constexpr):
    i = tl.arange(0, 64)
    if K > 0 if IN_BRANCH else True:
        tl.extra.cuda.gdc_wait()
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        total = tl.dot(tl.load(A + i[:, None] * K + k + i), tl.load(B + i * K + k + i[:, None]), total)
        tl.extra.cuda.gdc_launch_dependents()
    tl.store(C + i[:, None] * 64 + i, total)


@pytest.mark.hopper
@pytest.mark.parametrize("in_branch", [False, True])
def test_a_producer_waits_for_the_launch_before_too(in_branch):
    a, b, c = whole((64, 320), np.float16), whole((64, 320), np.float16), blank((64, 64), f32)
    ptx = chained_product[(1,)](a, b, c, 320, in_branch, launch_pdl=True).asm["ptx"]
    check(c, a.astype(f32) @ b.astype(f32).T)
    events = re.findall(r"control\.wait|wgmma\.commit|tensor\.2d\.shared", ptx)
    waits, multiplies, loads = "control.wait", "wgmma.commit", "tensor.2d.shared"
    assert [event for event, _ in itertools.groupby(events)] == [
        waits,
        multiplies,
        *([] if in_branch else [waits, loads]),
    ]
