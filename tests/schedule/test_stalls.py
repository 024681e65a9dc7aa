"""Where a loop's loads do not run ahead of its dots, a note names the line that prevents it."""

import inspect

import pytest

import tegula
import tegula.language as tl


@tegula.jit
def step(A, B, total, k):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64) + k * 4096
    return tl.dot(tl.load(A + at), tl.load(B + at), total)


@tegula.jit
def product(A, B, C, Flags, trips, CHANGE: tl.constexpr):
    total = tl.zeros((64, 64), tl.float32)
    if CHANGE == "while":
        k = 0
        while k < trips:  # while
            total = step(A, B, total, k)
            k += tl.load(Flags + k)
    else:
        for k in tl.range(trips, num_stages=1 if CHANGE == "one stage" else 3):  # one stage
            if CHANGE == "branch":
                if tl.load(Flags + k) != 0:  # branch
                    total = step(A, B, total, k)
            else:
                total = step(A, B, total, k)
            if CHANGE == "inner loop":
                for _ in range(tl.load(Flags + k)):  # inner loop
                    total *= 0.5
            if CHANGE == "atomic":
                total += tl.atomic_add(Flags, 1)  # atomic
            if CHANGE == "store":
                tl.store(A + tl.load(Flags + k), 0)  # store
                tl.store(B + tl.load(Flags + k), 0)
    tl.store(C + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64), total)


def stalls(change, gpu):
    with tegula.device(f"sim:{gpu}"):
        compiled = product.warmup(tl.float16, tl.float16, tl.float32, tl.int32, 100, change, grid=(1,))
    return [note for note in compiled.metadata.notes if "not pipelined" in note]


PIPELINED = [(None, "sm_80"), *((change, "sm_90") for change in (None, "while", "branch", "inner loop"))]
CHANGES = ["while", "one stage", "branch", "inner loop", "atomic", "store"]
STALLED = [(change, gpu) for change in CHANGES for gpu in ("sm_80", "sm_90") if (change, gpu) not in PIPELINED]


@pytest.mark.parametrize(("change", "gpu"), PIPELINED)
def test_a_pipelined_product_has_none(change, gpu):
    assert stalls(change, gpu) == []


@pytest.mark.parametrize(("change", "gpu"), STALLED)
def test_the_line_is_named(change, gpu):
    lines, first = inspect.getsourcelines(product.fn)
    [line] = [number for number, text in enumerate(lines, first) if text.endswith(f"# {change}\n")]
    found = stalls(change, gpu)
    assert len(found) == 2 and f" at line {line}" in found[0]
