"""What the padding of extents that are not powers of two costs."""

import collections
import re

import numpy as np
import pytest

import tegula
import tegula.language as tl

from .. import benchmarks
from ..kernels.arrays import blank, check, f16, f32, normal, wide

kernels, other = benchmarks.load("kernels"), benchmarks.load("other_kernels")


def count(compiled, pattern):
    return collections.Counter(re.findall(pattern, compiled.asm["ptx"]))


def attend(kernel, *constants):
    (q, k, v), out = normal((3, 256, 96), f16), blank((256, 96), f16)
    compiled = kernel[(2, 1)](q, k, v, out, blank(256, f32), 256, 0.1, 96, *constants, 128, 128, num_warps=8)
    weights = np.exp(0.1 * wide(q) @ wide(k).T)
    check(out, weights / weights.sum(1, keepdims=True) @ wide(v), 2e-3)
    return compiled


def test_attention_keeps_tma_and_skips_a_quarter_of_each_product(monkeypatch):
    monkeypatch.setenv("TEGULA_DEVICE", "sim:sm_90")
    plain, masked = attend(kernels.attention, False), attend(other.padded_attention, 128)
    ours, theirs = (count(compiled, r"m64n(\d+)") for compiled in (plain, masked))
    assert set(ours) == {"128", "96"} and set(theirs) == {"128"}
    assert 4 * sum(map(int, ours.elements())) == 3 * sum(map(int, theirs.elements()))
    assert sum("uses TMA" in note for note in plain.metadata.notes) == 4


def product(columns):
    operands = [tl.float16] * 3 + [4096] * 4 + [1, 1, 4096]
    return kernels.matmul.warmup(*operands, 128, columns, 32, grid=(1,), num_warps=8)


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_an_accumulator_has_no_registers_for_its_padding(target, monkeypatch):
    def accumulators(compiled):
        lists = count(compiled, r"mma\S*\.sync\.aligned\.m\S+ \{(.*?)\}")
        return len({register for text in lists for register in text.split(", ")})

    monkeypatch.setenv("TEGULA_DEVICE", f"sim:{target}")
    assert 4 * accumulators(product(192)) == 3 * accumulators(product(256)) > 0


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_a_row_is_computed_only_where_it_is_true(target, monkeypatch):
    monkeypatch.setenv("TEGULA_DEVICE", f"sim:{target}")
    odd, whole = (kernels.softmax.warmup(tl.float32, tl.float32, n, n, grid=(1,)) for n in (5120, 8192))
    for instruction in ("ld.global", "st.global", "ex2"):
        assert 8 * count(odd, instruction).total() == 5 * count(whole, instruction).total() > 0


@tegula.jit
def swap_halves(X):
    at = X + tl.arange(0, 32)[:, None] * 96 + tl.arange(0, 96)
    tl.store(at, tl.roll(tl.load(at), 48))


def test_elements_that_change_threads_go_in_wide_loads(monkeypatch):
    monkeypatch.setenv("TEGULA_DEVICE", "sim")
    x = normal((32, 96), f16)
    want = np.roll(x, 48, 1)
    assert set(count(swap_halves[(1,)](x), r"ld\.shared\S*")) == {"ld.shared.v4.b32"}
    check(x, want)
