"""A trip's ops are reordered, so that what its dots do not need runs under them."""

import numpy as np
import pytest

import tegula
import tegula.language as tl

from ..kernels.arrays import blank, check, f16, f32, whole, wide
from ..kernels.tiles import read, write


@tegula.jit
def scaled(A, B, Scales, Out, trips, USE: tl.constexpr):
    acc = tl.zeros((64, 64), tl.float32)
    for i in range(trips):
        a, b, scale = read(A + i * 4096, (64, 64)), read(B + i * 4096, (64, 64)), tl.load(Scales + i).to(tl.float32)
        if USE == "overwritten":
            tl.store(Scales + i, 0.0)
        acc += tl.dot((a * scale).to(tl.float16), b) if USE == "before" else tl.dot(a, b) * scale
    write(Out, acc)


@pytest.mark.parametrize("use", ["after", "before", "overwritten"])
def test_a_scalar_is_loaded_under_the_dot_unless_the_dot_needs_it(use, monkeypatch):
    monkeypatch.setenv("TEGULA_DEVICE", "sim")
    a, b, scales, out = whole((5, 64, 64), f16), whole((5, 64, 64), f16), whole(5, f16), blank((64, 64), f32)
    want = (wide(a) @ wide(b) * wide(scales)[:, None, None]).sum(0)
    ptx = scaled[(1,)](a, b, scales, out, 5, use).asm["ptx"]
    check(out, want)
    assert (ptx.index("wgmma.commit_group") < ptx.index("ld.global") < ptx.index("wgmma.wait")) == (use != "before")


@tegula.jit(do_not_specialize=["trips"])
def two_chains(A, B, C, D, Out, trips):
    """As in attention's backward pass, the third dot needs nothing of the first two."""
    a, c = read(A, (64, 128)), read(C, (64, 128))
    first, second = tl.zeros((64, 128), tl.float32), tl.zeros((64, 128), tl.float32)
    for i in range(trips):
        b, d = read(B + i * 8192, (64, 128)), read(D + i * 8192, (64, 128))
        p = tl.exp2(tl.clamp(tl.dot(a, b.T), 0.0, 2.0))
        first = tl.dot(p.to(tl.float16), d, first)
        second = tl.dot((p * tl.dot(c, d.T)).to(tl.float16), b, second)
    write(Out, first)
    write(Out + 8192, second)


@pytest.mark.parametrize("trips", [0, 1, 2, 5])
def test_independent_dots_start_together_and_give_the_same_sums(trips):
    (a, c), (b, d) = whole((2, 64, 128), f16, -1, 1), whole((2, trips, 64, 128), f16, -1, 1)
    p = 2 ** np.clip(wide(a) @ wide(b).swapaxes(1, 2), 0, 2)
    want = [(p @ wide(d)).sum(0), ((p * (wide(c) @ wide(d).swapaxes(1, 2))) @ wide(b)).sum(0)]
    for skipped in [(), ("reorder-trips",)]:
        out = blank((2, 64, 128), f32)
        with tegula.device("sim"):
            plan = two_chains[(1,)](a, b, c, d, out, trips, skip_passes=skipped).asm["plan"]
        check(out, want)
        assert ("reordered, with dots #1 #3 #2 #4" in plan) == (not skipped)
