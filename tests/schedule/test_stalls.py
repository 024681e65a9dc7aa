"""Where a loop's loads do not run ahead of its dots, a note names the line that prevents it."""

import inspect
import itertools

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
        while k < trips:
            total = step(A, B, total, k)
            k += tl.load(Flags + k)
    else:
        for k in tl.range(trips, num_stages=1 if CHANGE == "one stage" else 3):  # one stage
            if CHANGE == "branch":
                if tl.load(Flags + k) != 0:
                    total = step(A, B, total, k)
            else:
                total = step(A, B, total, k)
            if CHANGE == "inner loop":
                for _ in range(tl.load(Flags + k)):
                    total *= 0.5
            if CHANGE == "atomic":
                tl.atomic_add(Flags, 1)
            if CHANGE == "used atomic":
                total += tl.atomic_add(Flags, 1)  # used atomic
            if CHANGE == "inner dots":
                for _ in range(tl.load(Flags + k)):  # inner dots
                    total = tl.dot(total.to(tl.float16), total.to(tl.float16))
            if CHANGE == "late exit":
                if tl.max(total) > 100:  # late exit
                    break
            if CHANGE == "store":
                tl.store(A + tl.load(Flags + k), 0)  # store
                tl.store(B + tl.load(Flags + k), 0)
    tl.store(C + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64), total)


def stalls(change, gpu):
    with tegula.device(f"sim:{gpu}"):
        compiled = product.warmup(tl.float16, tl.float16, tl.float32, tl.int32, 100, change, grid=(1,))
    return [note for note in compiled.metadata.notes if "not pipelined" in note]


@pytest.mark.parametrize("gpu", ["sm_80", "sm_90"])
@pytest.mark.parametrize("change", [None, "while", "branch", "inner loop", "atomic"])
def test_a_pipelined_product_has_none(change, gpu):
    assert stalls(change, gpu) == []


@pytest.mark.parametrize(
    ("change", "gpu"),
    [
        ("inner dots", "sm_80"),
        *itertools.product(["one stage", "used atomic", "late exit", "store"], ["sm_80", "sm_90"]),
    ],
)
def test_the_line_is_named(change, gpu):
    lines, first = inspect.getsourcelines(product.fn)
    [line] = [number for number, text in enumerate(lines, first) if text.endswith(f"# {change}\n")]
    found = stalls(change, gpu)
    assert len(found) == 2 and f" at line {line}" in found[0]
