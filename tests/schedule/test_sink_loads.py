"""Where the scale of a block is loaded, beside the dot that it scales."""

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
