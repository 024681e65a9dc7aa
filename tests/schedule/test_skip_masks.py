"""A mask on a dot's result costs nothing in the trips where it hides nothing."""

import re

import numpy as np
import pytest

import tegula
import tegula.language as tl

from ..kernels.arrays import f16, f32, normal

SKIPPED = "the mask is skipped where it hides nothing"
MOST = 2**31 - 1
TESTED = [
    "causal",
    "length",
    "window",
    "negated",
    "either",
    "grouped",
    "wide",
    "unsigned",
    "clamped",
    "falling",
    "added",
]


@pytest.fixture(autouse=True)
def on_the_simulator(monkeypatch):
    monkeypatch.setenv("TEGULA_DEVICE", "sim")


@tegula.jit
def masked(s, m, n, bound, start, MASK: tl.constexpr):
    hidden = float("-inf")
    if MASK == "added":
        return s + tl.where(m >= n, 0, hidden)
    elif MASK == "negated":
        return tl.where((m < n) | (n >= bound), hidden, s)
    elif MASK == "causal":
        mask = m >= n
    elif MASK == "length":
        mask = n < bound
    elif MASK == "window":
        mask = (m >= n) & (m - n < bound)
    elif MASK == "either":
        mask = (m >= n) | (n < bound)
    elif MASK == "grouped":
        mask = m // (bound % 5 + 1) >= n
    elif MASK == "wide":
        mask = m.to(tl.int64) + bound >= n
    elif MASK == "unsigned":
        mask = (m - n).to(tl.uint32) < bound
    elif MASK == "clamped":
        mask = tl.minimum(m, bound) >= tl.maximum(n, 3)
    elif MASK == "falling":
        mask = m * -3 < bound - n * 2
    elif MASK == "triangle":
        mask = (tl.arange(0, 64)[:, None] >= tl.arange(0, s.shape[1])[None, :]) & (n < bound)
    elif MASK == "diagonal":
        mask = m >= m - tl.arange(0, 64)[:, None] + start + tl.arange(0, s.shape[1])[None, :]
    else:
        mask = (m ^ n) < bound
    return tl.where(mask, s, hidden)


@tegula.jit(do_not_specialize=["row", "column", "bound"])
def softmax(Q, K, Out, row, column, bound, keys, scale, MASK: tl.constexpr, BN: tl.constexpr):
    d, m = tl.arange(0, 16), tl.arange(0, 64)
    q = tl.load(Q + m[:, None] * 16 + d[None, :])
    top = tl.full((64,), -100.0, tl.float32)
    for start in range(0, keys, BN):
        n = start + tl.arange(0, BN)
        s = tl.dot(q, tl.load(K + n[:, None] * 16 + d[None, :]).T) * scale
        s = masked(s, (row + m)[:, None], (column + n)[None, :], bound, start, MASK)
        top = tl.maximum(top, tl.max(s, 1))
        tl.store(Out + m[:, None] * keys + n[None, :], s - top[:, None])


Q, K = normal((64, 16), f16), normal((128, 16), f16)


def run(mask, row=64, column=0, bound=100, scale=0.3, width=32, **options):
    out = np.zeros((64, 128), f32)
    return softmax[(1,)](Q, K, out, row, column, bound, 128, scale, mask, width, **options), out.view(np.uint32)


def is_skipped(compiled):
    return any(note.endswith(SKIPPED) for note in compiled.metadata.notes)


@pytest.mark.parametrize("mask", TESTED)
def test_the_bits_stay_at_every_edge_and_where_indices_wrap(mask):
    places = [(row, 0, bound) for row in (30, 31, 32, 200) for bound in (63, 64, 95, 264)]
    places += [
        (MOST - 10, 0, MOST),
        (200, MOST - 40, MOST),
        (MOST - 63, MOST - 100, 500),
        (-MOST, 5, 99),
        (-40, -99, -3),
    ]
    for place in places:
        compiled, bits = run(mask, *place)
        np.testing.assert_array_equal(bits, run(mask, *place, skip_passes=("skip-masks",))[1], str(place))
    assert is_skipped(compiled)


@pytest.mark.parametrize("mask", ["causal", "window", "added"])
def test_trips_that_hide_nothing_run_fewer_instructions(mask):
    whole, cut = (run(mask, row, bound=999)[0].counters.instructions for row in (200, -200))
    assert cut - whole >= 4 * 4 * 16  # a select for each trip, warp and element


@pytest.mark.parametrize(("mask", "width"), [("triangle", 32), ("diagonal", 32), ("scattered", 32), ("causal", 16)])
def test_no_branch_where_it_would_save_too_little(mask, width):
    assert not is_skipped(run(mask, width=width)[0])


@pytest.mark.parametrize("mask", ["causal", "negated"])
def test_the_scale_folds_into_the_exponent_through_the_mask(mask):
    compiled, bits = run(mask)
    assert len(re.findall(r"= select ", compiled.asm["sched"].partition("= dot_")[2])) == 1
    assert compiled.asm["ptx"].count("mul.rn.f32") + compiled.asm["ptx"].count("mul.f32") == 2  # of each row's maximum
    np.testing.assert_array_equal(bits, run(mask, skip_passes=("guard-scales",))[1])


@pytest.mark.parametrize("scale", [0.0, -0.3])
def test_a_scale_that_is_not_positive_still_masks(scale):
    out = run("causal", scale=scale)[1].view(f32)
    np.testing.assert_array_equal(np.isneginf(out), 64 + np.arange(64)[:, None] < np.arange(128))
