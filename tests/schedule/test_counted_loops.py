"""A K loop keeps its TMA however it is written."""

import numpy as np
import pytest

import tegula
import tegula.language as tl

from ..kernels.arrays import blank, check, f16, f32, whole, wide


@pytest.fixture(autouse=True)
def on_the_simulator(monkeypatch):
    monkeypatch.setenv("TEGULA_DEVICE", "sim")


@tegula.jit
def multiply(acc, a_at, b_at, left):
    k = tl.arange(0, 64)
    return tl.dot(tl.load(a_at, k[None, :] < left, other=0.0), tl.load(b_at, k[:, None] < left, other=0.0), acc)


@tegula.jit
def product(A, B, C, N, K, limit, step, FORM: tl.constexpr):
    m, n, k = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 64), tl.arange(0, 64)
    a_at, b_at = A + m[:, None] * K + k[None, :], B + k[:, None] * N + n[None, :]
    acc = tl.zeros((64, 64), tl.float32)
    if FORM.startswith("for"):
        for done in range(0, 2**31 - 1 if FORM == "for, no bound" else K, 64):
            if FORM in ("for, break first", "for, no bound") and done >= limit:
                break
            if FORM == "for, return" and done >= limit + K:
                return
            acc = multiply(acc, a_at, b_at, K - done)
            if FORM == "for, break between" and done + 64 >= limit:
                break
            a_at += 64
            b_at += 64 * N
            if FORM == "for, break last" and done + 64 >= limit:
                break
    else:
        done = 0
        while done < K and (FORM != "while, two tests" or done < limit):
            if FORM == "while, break" and done >= limit:
                break
            acc = multiply(acc, a_at, b_at, K - done)
            by = step if FORM == "while, argument" else 64 + done // 128 * 64 if FORM == "while, leaps" else 64
            a_at += by
            b_at += by * N
            done += by
    tl.store(C + m[:, None] * N + n[None, :], acc)


# Each form's rows of B, of 336, for a limit of 192.
COUNTED = {"while": 336, "while, two tests": 192, "while, break": 192, "for, return": 336}
COUNTED |= dict.fromkeys(["for, break first", "for, break between", "for, break last"], 192)
UNCOUNTED = {"for, no bound": 192, "while, argument": 336, "while, leaps": [*range(192), *range(256, 320)]}


@pytest.mark.parametrize("form", [*COUNTED, *UNCOUNTED])
def test_carried_pointers_and_masks_keep_tma(form):
    a, b, c = whole((128, 336), f16), whole((336, 64), f16), blank((128, 64), f32)
    compiled = product[(2,)](a, b, c, 64, 336, 192, 64, form)
    rows = (COUNTED | UNCOUNTED)[form]
    rows = np.arange(rows) if isinstance(rows, int) else rows
    check(c, wide(a)[:, rows] @ wide(b)[rows])
    assert compiled.last_variant in ("fast", "unaligned")
    assert sum(note.endswith("uses TMA") for note in compiled.last.metadata.notes) == 3
    assert ("checked=1" in compiled.last.asm["sched"]) == (form in UNCOUNTED)


@tegula.jit
def count(Out, first, stop, limit, STEP: tl.constexpr, INCLUDES: tl.constexpr, BREAKS: tl.constexpr):
    k, trips, at = first, 0, Out + 3
    while (k <= stop if INCLUDES else k < stop) if STEP > 0 else (k >= stop if INCLUDES else k > stop):
        if BREAKS and trips == limit:
            break
        k += STEP
        trips += 1
        at += 1
    tl.store(Out, k)
    tl.store(Out + 1, trips)
    tl.store(Out + 2, (at.to(tl.int64) - Out.to(tl.int64)).to(tl.int32) // 4 - 3)


MOST = 2**31 - 1


@pytest.mark.parametrize("executor", ["cpu", "sim"])
@pytest.mark.parametrize(
    ("first", "stop", "step", "includes", "breaks", "is_for"),
    [
        (3, 40, 8, False, False, True),
        (50, 40, 8, False, False, True),
        (8, 40, 8, True, False, True),
        (40, 3, -4, False, False, True),
        (40, 8, -4, True, False, True),
        (MOST - 16, MOST - 1, 8, False, False, True),
        (3, 400, 8, False, True, False),
        (MOST - 9, MOST, 8, False, True, False),  # wraps, and goes on until the break
        (2**30 + 2**29, MOST - 2**28, 2**30 - 2**26, False, False, False),  # wraps, and ends later
    ],
)
def test_a_while_counts_as_it_is_written(first, stop, step, includes, breaks, is_for, executor, monkeypatch):
    monkeypatch.setenv("TEGULA_DEVICE", executor)
    k, trips = first, 0
    while (k - stop) * np.sign(step) < includes and not (breaks and trips == 5):
        k, trips = (k + step + 2**31) % 2**32 - 2**31, trips + 1
    out = np.zeros(3, np.int32)
    compiled = count[(1,)](out, first, stop, 5, step, includes, breaks)
    assert out.tolist() == [k, trips, trips]
    assert (" while " not in compiled.asm["tile"].partition("places")[0]) == is_for
