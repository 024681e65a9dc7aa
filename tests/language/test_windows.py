"""Block pointers and tensor descriptors."""

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.tools.tensor_descriptor import TensorDescriptor

from ..kernels.arrays import bf16, check, f16, f32, i32, strides, u64


def numbered(shape, dtype):
    return (np.arange(np.prod(shape)) % 97 + 1).reshape(shape).astype(dtype)


def window_of(x, offsets, block, fill):
    padded = np.pad(x, 32, constant_values=fill)
    return padded[tuple(slice(32 + first, 32 + first + size) for first, size in zip(offsets, block))]


@tegula.jit
def store_whole(out, block):
    tl.store(out + tl.arange(0, block.numel).reshape(block.shape), block)


@pytest.mark.parametrize("padding, fill", [("zero", 0), ("nan", np.nan), ("", 0)])
def test_a_block_pointer_pads_only_the_axes_that_it_checks(device, padding, fill):
    @tegula.jit
    def kernel(x, out, shape, strides, offsets, PADDING: tl.constexpr):
        pointer = tl.make_block_ptr(x, shape, strides, offsets, (2, 4, 8), (0, 1, 2))
        store_whole(out, tl.load(pointer, boundary_check=(0, 2), padding_option=PADDING))

    x, out = np.asfortranarray(numbered((3, 8, 5), f32)), np.zeros((2, 4, 8), f32)
    kernel[(1,)](x, out, (3, 2, 5), strides(x), (2, 3, -2), padding)
    check(out, window_of(x, (2, 3, -2), out.shape, fill))


@pytest.mark.parametrize("choice", [0, 2])
def test_block_pointers_go_through_branches_loops_and_calls(device, choice):
    @tegula.jit
    def next_block(pointer):
        return tl.load(pointer, boundary_check=(1,)), pointer.advance((0, 16))

    @tegula.jit
    def kernel(x, y, out, columns, choice):
        if choice:
            pointer = tl.make_block_ptr(x, (4, columns), (columns, 1), (0, 0), (4, 16), (1, 0))
        else:
            pointer = tl.make_block_ptr(y, (4, columns), (1, 4), (0, 0), (4, 16), (0, 1))
        total = tl.zeros((4, 16), pointer.dtype.element_ty)
        for _ in range(0, columns, 16):
            block, pointer = next_block(pointer)
            total += block
        tl.store(out + tl.arange(0, 4), tl.sum(total, 1))

    x, y, out = numbered((4, 40), i32), numbered((40, 4), i32), np.zeros(4, i32)
    kernel[(1,)](x, y, out, 40, choice)
    check(out, x.sum(1) if choice else y.sum(0))


@tegula.jit
def read_and_double(descriptor, out, offsets):
    block = descriptor.load(offsets)
    store_whole(out, block)
    tl.store_tensor_descriptor(descriptor, offsets, block.to(tl.float32) * 2)


@tegula.jit
def through_own_descriptor(x, shape, strides, out, offsets, BLOCK: tl.constexpr, PADDING: tl.constexpr):
    read_and_double(tl.make_tensor_descriptor(x, shape, strides, BLOCK, PADDING), out, offsets)


@pytest.mark.parametrize("on_host", [False, True])
@pytest.mark.parametrize(
    "shape, block, offsets, padding",
    [
        ((21,), (16,), (8,), "zero"),
        ((5, 19), (8, 16), (-2, 8), "nan"),
        ((2, 3, 2, 16), (2, 2, 4, 8), (1, 2, 0, 8), "zero"),
    ],
)
def test_a_descriptor_pads_reads_and_drops_writes(device, on_host, shape, block, offsets, padding):
    storage = numbered((*shape[:-1], 32), f16)
    want, x, out = storage.copy(), storage[..., : shape[-1]], np.ones(block, f16)
    seen = window_of(x, offsets, block, np.nan if padding == "nan" else 0)
    want[..., : shape[-1]][tuple(slice(max(first, 0), first + size) for first, size in zip(offsets, block))] *= 2
    if on_host:
        read_and_double[(1,)](TensorDescriptor(x, list(shape), list(strides(x)), list(block), padding), out, offsets)
    else:
        through_own_descriptor[(1,)](x, shape, strides(x), out, offsets, block, padding)
    check(out, seen)
    check(storage, want)


@pytest.mark.parametrize(
    "kind, combine, dtype",
    [
        ("add", np.add, f32),
        ("add", np.add, bf16),
        ("min", np.minimum, i32),
        ("min", np.minimum, bf16),
        ("max", np.maximum, f16),
        ("and", np.bitwise_and, i32),
        ("or", np.bitwise_or, u64),
        ("xor", np.bitwise_xor, i32),
    ],
)
def test_descriptor_atomics(device, kind, combine, dtype):
    @tegula.jit
    def kernel(x, values, NAME: tl.constexpr):
        value = tl.load(values + tl.program_id(0) * 64 + tl.arange(0, 64).reshape(4, 16))
        getattr(tl.make_tensor_descriptor(x, (3, 13), (16, 1), (4, 16)), NAME)([0, 0], value)

    x, values = (np.random.default_rng(0).integers(0, 30, shape).astype(dtype) for shape in [(4, 16), (5, 4, 16)])
    want = x.copy()
    want[:3, :13] = combine(x, combine.reduce(values))[:3, :13]
    kernel[(5,)](x, values, f"atomic_{kind}")
    check(x, want)


def test_a_descriptor_gathers_and_scatters_rows(device):
    @tegula.jit
    def kernel(x, y, rows):
        named = tl.load(rows + tl.arange(0, 8))
        block = tl.make_tensor_descriptor(x, (6, 16), (16, 1), (1, 8)).gather(named, 8)
        tl.make_tensor_descriptor(y, (8, 8), (8, 1), (1, 8)).scatter(block, 8 - tl.arange(0, 8), 0)

    x, y = numbered((6, 16), f32), np.full((8, 8), -1, f32)
    kernel[(1,)](x, y, np.array([0, 5, 6, -1, 2, 2, 1, 3], i32))
    zero = np.zeros(8)
    check(y, [zero - 1, x[3, 8:], x[1, 8:], x[2, 8:], x[2, 8:], zero, zero, x[5, 8:]])
