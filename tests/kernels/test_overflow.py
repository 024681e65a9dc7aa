"""32-bit offsets that overflow. The large arrays are never filled, so they take no memory."""

import mmap

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.errors import ExecutionError

from .arrays import check, i8

pytestmark = pytest.mark.devices("cpu", "sim")

STRIDE = 2**30


@pytest.fixture
def large():
    try:
        return np.frombuffer(mmap.mmap(-1, 4 * STRIDE + 64, mmap.MAP_PRIVATE), i8)
    except OSError:
        pytest.skip("needs 4 GiB of address space")


@tegula.jit
def mark(X, row, stride, HOW: tl.constexpr):
    i = tl.arange(0, 48)
    if HOW == "product":
        at = X + (row * stride + i)
    elif HOW == "constants":
        at = X + row * 65536 * 16384 + i
    elif HOW == "shift":
        at = X + (row << 30) + i
    elif HOW == "widened late":
        at = X + (row * stride).to(tl.int64) + i
    elif HOW == "carried":
        offsets = i
        for _ in range(row):
            offsets += stride
        at = X + offsets
    elif HOW == "chosen":
        at, count = X + i, 0
        while count < 2:
            if count == 1:
                at += tl.where(i >= 0, row * stride, 0)[:, None].reshape(48)
            count += 1
    else:
        at = X + row.to(tl.int64) * stride + i
    tl.store(at, 1)


@pytest.mark.parametrize("how", ["product", "constants", "shift", "widened late", "carried", "chosen"])
def test_an_offset_that_wraps_back_into_the_array_is_reported(large, how):
    mark[(1,)](large, 1, STRIDE, how)
    for row in (3, 4):
        with pytest.raises(ExecutionError, match=r"a 32-bit offset overflows(.|\n)*tl.store\(at, 1\)"):
            mark[(1,)](large, row, STRIDE, how)
    assert large[STRIDE : STRIDE + 64].sum() == 48 and not large[:64].any()


def test_a_wide_offset_reaches_the_end(large):
    mark[(1,)](large, 4, STRIDE, "widened")
    assert large[-64:].sum() == 48


@tegula.jit
def harmless(X, stride, n):
    i = tl.arange(0, 8)
    tl.store(X + i * stride, 1, i < n)
    tl.store(X + 8 + ((i * 0x61C88647) & 7), 2)
    tl.store(X + 16 + (i + 3 * stride - 3 * stride), 3)


def test_wrapping_that_reaches_no_address_is_no_error(large):
    harmless[(1,)](large, STRIDE, 2)
    check(large[:24], [1] + [0] * 7 + [2] * 8 + [3] * 8)
    assert large[STRIDE] == 1


@pytest.mark.parametrize("how, line", [("product", r"row \* stride"), ("shift", r"tl.store\(at, 1\)")])
def test_debug_reports_it_whatever_the_array(how, line):
    x = np.zeros(48, i8)
    with pytest.raises(ExecutionError, match=rf"overflow(.|\n)*{line}"):
        mark[(1,)](x, 4, STRIDE, how, debug=True)
    assert not x.any()
    compiled = mark[(1,)](x, 4, STRIDE, how, debug=True, sanitize_overflow=False)
    assert x.all() and "assert" not in compiled.asm["tile"].partition("places")[0]
