"""Which of a descriptor's accesses take TMA, and what the notes say of the others."""

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.tools.tensor_descriptor import TensorDescriptor

from ..kernels.arrays import blank, check, f16, f32, i32, whole
from .test_decisions import count, notes, on_the_simulator  # noqa: F401


@tegula.jit
def copy(X, Y):
    corner = (0,) * len(X.block_shape)
    Y.store(corner, X.load(corner))


def copied(block, dtype=f32, **options):
    x, y = whole(block, dtype), blank(block, dtype)
    compiled = copy[(1,)](*(TensorDescriptor.from_tensor(each, block) for each in (x, y)), **options)
    check(y, x)
    return compiled


def test_a_kernel_without_dots_has_a_producer_but_is_not_persistent():
    compiled = copied((64, 64), f16)
    assert notes(compiled) == ["uses TMA", "uses TMA", "specialized: 4 warps compute and 1 load"]
    assert count(compiled, r"(ld|st)\.global") == 0
    assert compiled.counters.bank_conflicts == 0


def test_a_store_needs_no_producer():
    compiled = copied((64, 64), num_warps=32)
    assert notes(compiled) == ["no TMA: the block has no room for the warps that would load", "uses TMA"]
    assert count(compiled, "mbarrier") == 0


@pytest.mark.parametrize(
    "block, reason",
    [
        ((4, 32), "the tile is too small"),
        ((2, 8, 32), "the tile has more than two axes"),
        ((256, 256), "its buffers would not fit in shared memory"),
    ],
)
def test_a_block_that_tma_cannot_take_is_still_copied(block, reason):
    compiled = copied(block, num_warps=8)
    assert set(notes(compiled)) == {f"no TMA: {reason}"}
    assert count(compiled, "cp.async.bulk") == 0


def test_the_plain_variant_has_no_maps():
    assert count(copied((64, 64)).plain, "cp.async.bulk") == 0


@pytest.mark.parametrize(
    "dtype, scope, is_read, note",
    [
        (i32, "gpu", False, "uses TMA"),
        (i32, "gpu", True, "no TMA: its result is used"),
        (i32, "sys", False, "no TMA: it is not relaxed, or its scope is the system"),
        (np.float64, "gpu", False, "no TMA: TMA has no such reduction"),
    ],
)
def test_atomics_on_pointers_join_in(dtype, scope, is_read, note):
    @tegula.jit
    def kernel(X, Y, Old, SCOPE: tl.constexpr, IS_READ: tl.constexpr):
        old = tl.atomic_add(Y + tl.arange(0, 256), X.load((0,)), sem="relaxed", scope=SCOPE)
        if IS_READ:
            tl.store(Old + tl.arange(0, 256), old)

    x, y = whole(256, dtype), whole(256, dtype)
    want, descriptor = x + y, TensorDescriptor.from_tensor(x, [256])
    compiled = kernel[(1,)](descriptor, y, blank(256, dtype), scope, is_read)
    check(y, want)
    assert notes(compiled)[1] == note
