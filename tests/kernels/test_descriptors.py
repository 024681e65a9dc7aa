"""Block pointers and tensor descriptors."""

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.tools.tensor_descriptor import TensorDescriptor

from .arrays import bf16, blank, check, f16, f32, i8, i32, i64, strides, u32, u64, varied, whole, wide
from .cases import WARPS, cases


def numbered(shape, dtype):
    return (np.arange(np.prod(shape)) % 97 + 1).reshape(shape).astype(dtype)


def window_of(x, offsets, block, fill):
    padded = np.pad(x, 32, constant_values=fill)
    return padded[tuple(slice(32 + first, 32 + first + size) for first, size in zip(offsets, block))]


@tegula.jit
def store_whole(out, block):
    tl.store(out + tl.arange(0, block.numel).reshape(block.shape), block)


@pytest.mark.parametrize("padding, fill", [("zero", 0), ("nan", np.nan), ("", 0)])
def test_a_block_pointer_pads_only_the_axes_that_it_checks(padding, fill):
    @tegula.jit
    def kernel(x, out, shape, strides, offsets, PADDING: tl.constexpr):
        pointer = tl.make_block_ptr(x, shape, strides, offsets, (2, 4, 8), (0, 1, 2))
        store_whole(out, tl.load(pointer, boundary_check=(0, 2), padding_option=PADDING))

    x, out = np.asfortranarray(numbered((3, 8, 5), f32)), np.zeros((2, 4, 8), f32)
    kernel[(1,)](x, out, (3, 2, 5), strides(x), (2, 3, -2), padding)
    check(out, window_of(x, (2, 3, -2), out.shape, fill))


@pytest.mark.parametrize("choice", [0, 2])
def test_block_pointers_go_through_branches_loops_and_calls(choice):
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
def test_a_descriptor_pads_reads_and_drops_writes(on_host, shape, block, offsets, padding):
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
def test_descriptor_atomics(kind, combine, dtype):
    @tegula.jit
    def kernel(x, values, NAME: tl.constexpr):
        value = tl.load(values + tl.program_id(0) * 64 + tl.arange(0, 64).reshape(4, 16))
        getattr(tl.make_tensor_descriptor(x, (3, 13), (16, 1), (4, 16)), NAME)([0, 0], value)

    x, values = (np.random.default_rng(0).integers(0, 30, shape).astype(dtype) for shape in [(4, 16), (5, 4, 16)])
    want = x.copy()
    want[:3, :13] = combine(x, combine.reduce(values))[:3, :13]
    kernel[(5,)](x, values, f"atomic_{kind}")
    check(x, want)


def test_a_host_descriptor_of_booleans():
    @tegula.jit
    def kernel(flags):
        flags.store([16], tl.where(flags.load([0]), 0, 256))

    x = np.arange(32) % 3 == 0
    kernel[(1,)](TensorDescriptor.from_tensor(x, [16]))
    check(x[16:].view(i8), (~x[:16]).view(i8))


def test_a_descriptor_gathers_and_scatters_rows():
    @tegula.jit
    def kernel(x, y, rows):
        named = tl.load(rows + tl.arange(0, 8))
        block = tl.make_tensor_descriptor(x, (6, 16), (16, 1), (1, 8)).gather(named, 8)
        tl.make_tensor_descriptor(y, (8, 8), (8, 1), (1, 8)).scatter(block, 8 - tl.arange(0, 8), 0)

    x, y = numbered((6, 16), f32), np.full((8, 8), -1, f32)
    kernel[(1,)](x, y, np.array([0, 5, 6, -1, 2, 2, 1, 3], i32))
    zero = np.zeros(8)
    check(y, [zero - 1, x[3, 8:], x[1, 8:], x[2, 8:], x[2, 8:], zero, zero, x[5, 8:]])


@tegula.jit
def block_at(X, shape, stride, offsets, BLOCK: tl.constexpr, FORM: tl.constexpr, value=None):
    """Loads a block, or stores one. For the form "host", `X` is a descriptor."""
    if FORM == "pointer":
        pointer = tl.make_block_ptr(X, shape, (stride, 1), offsets, BLOCK, (1, 0))
        if value is None:
            return tl.load(pointer, boundary_check=(0, 1), padding_option="zero")
        else:
            tl.store(pointer, value, boundary_check=(0, 1))
    else:
        descriptor = X if FORM == "host" else tl.make_tensor_descriptor(X, shape, (stride, 1), BLOCK)
        if value is None:
            return descriptor.load(offsets)
        else:
            descriptor.store(offsets, value)


FORMS = ["pointer", "kernel", "host"]


def argument(x, block, form):
    return TensorDescriptor(x, list(x.shape), list(strides(x)), list(block)) if form == "host" else x


@cases(
    12,
    form=FORMS,
    dtype=[i8, bf16, f32, i64],
    block=[(1, 16), (8, 32), (64, 64)],
    offsets=[(0, 0), (-3, -16), (30, 32), (-64, 0), (2**31 - 4, 0), (0, -(2**31))],
    num_warps=WARPS,
)
def test_blocks_at_every_edge(form, dtype, block, offsets, num_warps):
    @tegula.jit
    def kernel(X, Y, Out, shape, stride, offsets, BLOCK: tl.constexpr, FORM: tl.constexpr):
        x = block_at(X, shape, stride, offsets, BLOCK, FORM)
        store_whole(Out, x)
        block_at(Y, shape, stride, offsets, BLOCK, FORM, x)

    x, storage, out = varied((37, 64), dtype)[:, :41], blank((38, 64), dtype), blank(block, dtype)
    want_out, want = np.zeros(block, dtype), storage.copy()
    for i, j in np.ndindex(block):
        row, column = offsets[0] + i, offsets[1] + j
        if 0 <= row < 37 and 0 <= column < 41:
            want_out[i, j] = want[row, column] = x[row, column]
    arrays = (argument(each, block, form) for each in (x, storage[:37, :41]))
    kernel[(1,)](*arrays, out, x.shape, 64, offsets, block, form, num_warps=num_warps)
    check(out, want_out)
    check(storage, want)


@cases(extent=[0, -1, -(2**31)])
def test_a_block_pointer_of_no_extent_reads_nothing(extent):
    @tegula.jit
    def kernel(X, Out, rows, first):
        store_whole(Out, block_at(X, (rows, 16), 16, (first, 0), (4, 16), "pointer"))

    out = blank((4, 16), f32)
    kernel[(1,)](np.ones((4, 16), f32), out, extent, -2)
    check(out, np.zeros((4, 16)))


@cases(form=FORMS, num_stages=[1, 3], size=[(100, 72, 200), (64, 64, 32)])
def test_a_product_of_ragged_matrices(form, num_stages, size, device):
    @tegula.jit
    def kernel(A, B, C, M, N, K, FORM: tl.constexpr):
        row, column = tl.program_id(0) * 64, tl.program_id(1) * 64
        total = tl.zeros((64, 64), tl.float32)
        for k in range(0, K, 32):
            a = block_at(A, (M, K), K, (row, k), (64, 32), FORM)
            total = tl.dot(a, block_at(B, (K, N), N, (k, column), (32, 64), FORM), total)
        block_at(C, (M, N), N, (row, column), (64, 64), FORM, total)

    m, n, k = size
    a, b, c = whole((m, k), f16), whole((k, n), f16), blank((m, n), f32)
    arrays = map(argument, (a, b, c), [(64, 32), (32, 64), (64, 64)], [form] * 3)
    compiled = kernel[tegula.cdiv(m, 64), tegula.cdiv(n, 64)](*arrays, m, n, k, form, num_stages=num_stages)
    check(c, wide(a) @ wide(b))
    if device in ("sim", "cuda") and num_stages > 1:
        assert "cp.async.bulk.tensor" in compiled.asm["ptx"]


def test_a_descriptor_rebuilt_in_a_loop_is_never_stale():
    @tegula.jit
    def kernel(X, Rows, Out, count):
        for i in range(count):
            descriptor = tl.make_tensor_descriptor(X + i * 256, (tl.load(Rows + i), 16), (16, 1), (16, 16))
            store_whole(Out + i * 256, descriptor.load((0, 0)))

    x, out = numbered((5, 16, 16), f16), blank((5, 16, 16), f16)
    for rows in ([16, 1, 9, 3, 12], [2, 16, 4, 15, 1]):
        kernel[(1,)](x, np.array(rows, i32), out, 5)
        check(out, x * (np.arange(16)[:, None] < np.reshape(rows, (5, 1, 1))))


def test_a_host_descriptor_that_is_changed_is_read_anew():
    x, y, out = numbered((8, 16), f32), numbered((8, 16), f32) + 100, blank((8, 16), f32)
    descriptor = TensorDescriptor.from_tensor(x, [8, 16])
    read_and_double[(1,)](descriptor, out, (0, 0))
    descriptor.base, descriptor.shape = y, [3, 16]
    want = y * (np.arange(8)[:, None] < 3)
    read_and_double[(1,)](descriptor, out, (0, 0))
    check(out, want)
    check(x, 2 * numbered((8, 16), f32))


@cases(10, first=[-2, 0, 2**28 - 2, -(2**28)], extent=[21, -5, 2**31 - 1, -(2**31)])
def test_aligned_blocks_that_walk_past_both_ends(first, extent):
    @tegula.jit
    def kernel(X, Out, extent, first, count):
        pointer = tl.make_block_ptr(X, (extent,), (0,), (first * 8,), (8,), (0,))
        for i in range(count):
            store_whole(Out + i * 8, tl.load(pointer, boundary_check=(0,)))
            pointer = pointer.advance((8,))

    out = blank(48, i32)
    kernel[(1,)](np.ones(1, i32), out, extent, first, 6)
    positions = (first * 8 + np.arange(48)).astype(i32)
    check(out, (positions >= 0) & (positions < extent))


def copies(compiled):
    """The kinds of TMA instruction in the variant that ran."""
    ptx = compiled.last.asm["ptx"]
    patterns = {"load": "d.shared::cluster.global", "store": "d.global.shared::cta.bulk", "reduce": "cp.reduce.async"}
    return {kind for kind, pattern in patterns.items() if pattern in ptx}


@tegula.jit
def corner_of(descriptor):
    """Program (i, j) takes block i along the first axis and j along the last, and the second along any other."""
    block: tl.constexpr = descriptor.block_shape
    corner = ()
    for axis in tl.static_range(len(block) - 1):
        corner += ((tl.program_id(0) if axis == 0 else 1) * block[axis],)
    return corner + (tl.program_id(1) * block[-1],)


BLOCKS = [(128,), (2048,), (1, 256), (8, 16), (16, 256), (128, 32), (512, 16), (1, 16, 32), (8, 1, 64)]
BLOCKS += [(1, 1, 1, 128), (1, 32, 1, 16), (1, 1, 8, 1, 32)]


def arrays_for(block, dtype):
    """An array whose last blocks overhang it, in storage with longer rows; its grid; and what the grid covers."""
    shape = [2 * size - size // 4 for size in block[:-1]] + [2 * block[-1] - 16]
    covered = tuple(slice(size if 0 < axis < len(block) - 1 else 0, shape[axis]) for axis, size in enumerate(block))
    storage = whole((*shape[:-1], shape[-1] + 16), dtype)
    return storage, storage[..., : shape[-1]], (2 if len(block) > 1 else 1, 2), covered


@cases(40, block=BLOCKS, dtype=[i8, f16, f32, i64], num_warps=WARPS)
def test_blocks_of_every_rank_are_copied_by_tma(block, dtype, num_warps, device):
    @tegula.jit
    def kernel(X, Y):
        Y.store(corner_of(Y), X.load(corner_of(X)) + 1)

    (_, x, grid, covered), (storage, y, _, _) = arrays_for(block, dtype), arrays_for(block, dtype)
    want = storage.copy()
    want[covered] = x[covered] + 1
    compiled = kernel[grid](argument(x, block, "host"), argument(y, block, "host"), num_warps=num_warps)
    check(storage, want)
    if device in ("sim", "cuda"):
        assert copies(compiled) == {"load", "store"}


REDUCTIONS = [("add", dtype) for dtype in (i32, u32, i64, u64, f16, bf16, f32)]
REDUCTIONS += [(kind, dtype) for kind in ("min", "max") for dtype in (i32, u32, i64, u64, f16, bf16)]
REDUCTIONS += [(kind, dtype) for kind in ("and", "or", "xor") for dtype in (i32, u64)]


@pytest.mark.parametrize("columns", [48, 45])
@pytest.mark.parametrize("kind, dtype", REDUCTIONS)
def test_descriptor_atomics_are_reduced_by_tma_unless_rows_are_ragged(kind, dtype, columns, device):
    @tegula.jit
    def kernel(X, Values, columns, NAME: tl.constexpr):
        value = tl.load(Values + tl.program_id(0) * 2048 + tl.arange(0, 2048).reshape(32, 64))
        getattr(tl.make_tensor_descriptor(X, (27, columns), (64, 1), (32, 64)), NAME)([0, 0], value)

    combine = getattr(np, {"add": "add", "min": "minimum", "max": "maximum"}.get(kind, f"bitwise_{kind}"))
    x, values = (np.random.default_rng(n).integers(-30, 30, (n, 32, 64)).astype(dtype) for n in (1, 3))
    want = x.copy()
    want[0, :27, :columns] = combine(x[0], combine.reduce(values, dtype=dtype))[:27, :columns]
    compiled = kernel[(3,)](x, values, columns, f"atomic_{kind}")
    check(x, want)
    if device in ("sim", "cuda"):
        assert copies(compiled) == ({"reduce"} if columns == 48 else set())


@cases(dtype=[i8, f16, f32, i64], columns=[85, 88, 81, 96], form=["kernel", "host"])
def test_a_store_leaves_alone_what_lies_past_a_ragged_end(dtype, columns, form):
    @tegula.jit
    def kernel(Y, columns, FORM: tl.constexpr):
        block_at(Y, (16, columns), 128, (0, tl.program_id(0) * 64), (16, 64), FORM, tl.full((16, 64), 7, tl.int32))

    storage = numbered((16, 128), dtype)
    want = storage.copy()
    want[:, :columns] = 7
    kernel[(2,)](argument(storage[:, :columns], (16, 64), form), columns, form)
    check(storage, want)


@cases(dtype=[f16, bf16, f32, np.float64])
def test_tma_pads_with_nan(dtype, device):
    @tegula.jit
    def kernel(X, Out):
        store_whole(Out, X.load((-3, 8)))

    x, out = numbered((9, 24), dtype), blank((16, 32), dtype)
    compiled = kernel[(1,)](TensorDescriptor.from_tensor(x, [16, 32], "nan"), out)
    check(out, window_of(x, (-3, 8), out.shape, np.nan))
    if device in ("sim", "cuda"):
        assert copies(compiled) == {"load"}


@cases(num_stages=[1, 3], num_warps=[1, 4, 32])
def test_descriptors_in_loops_and_branches(num_stages, num_warps):
    @tegula.jit
    def kernel(X, Y, Sums, count):
        total = X.load((0, 0))
        for i in range(1, count):
            block = X.load((i * 16, 0))
            if i % 2:
                Y.store((i * 16, 0), X.load((i * 16 - 16, 0)) + block)
            total += block
        Sums.store((0,), tl.sum(total, 0))

    x, y, sums = whole((7, 16, 64), f32), blank((7, 16, 64), f32), blank(64, f32)
    want = y.copy()
    want[1::2] = x[0:-1:2] + x[1::2]
    matrices = (TensorDescriptor.from_tensor(each.reshape(-1, 64), [16, 64]) for each in (x, y))
    kernel[(1,)](*matrices, TensorDescriptor.from_tensor(sums, [64]), 7, num_stages=num_stages, num_warps=num_warps)
    check(y, want)
    check(sums, x.sum((0, 1)))


def test_writes_through_one_descriptor_take_effect_in_order(device):
    @tegula.jit
    def kernel(Y):
        ones = tl.full((64, 32), 1, tl.int32)
        for i in range(3):
            Y.store((i * 16, 0), ones * i)
            Y.atomic_add((i * 16 + 8, 16), ones * 10)
        Y.atomic_max((4, 0), ones * 2)

    y = numbered((128, 64), i32)
    want = y.copy()
    for i in range(3):
        want[i * 16 :][:64, :32] = i
        want[i * 16 + 8 :][:64, 16:48] += 10
    want[4:68, :32] = np.maximum(want[4:68, :32], 2)
    compiled = kernel[(1,)](TensorDescriptor.from_tensor(y, [64, 32]))
    check(y, want)
    if device in ("sim", "cuda"):
        assert copies(compiled) == {"store", "reduce"}


@pytest.mark.parametrize("count", [None, 3])
def test_a_block_is_updated_in_place(count, device):
    @tegula.jit
    def kernel(X, count):
        corner = (tl.program_id(0) * 32, 0)
        if count is None:
            X.store(corner, X.load(corner).T + 1)
        else:
            for _ in range(count):
                X.store(corner, X.load(corner).T + 1)

    x = numbered((2, 32, 32), f32)
    want = x.transpose(0, 2, 1) + (count or 1)
    compiled = kernel[(2,)](TensorDescriptor.from_tensor(x.reshape(64, 32), [32, 32]), count)
    check(x, want)
    if device in ("sim", "cuda"):
        assert copies(compiled) == (set() if count else {"load", "store"})


def test_the_parts_of_a_split_product_are_added_by_tma(device):
    @tegula.jit
    def kernel(A, B, C, M, K):
        rows, columns, depths = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :], tl.arange(0, 32)
        total = tl.zeros((64, 64), tl.float32)
        for k in range(0, K // 3, 32):
            along = tl.program_id(0) * 64 + k + depths
            a = tl.load(A + rows % M * K + along[None, :])
            total = tl.dot(a, tl.load(B + along[:, None] * 64 + columns), total)
        tl.atomic_add(C + rows * 64 + columns, total, rows < M, sem="relaxed")

    a, b, c = whole((50, 192), f16), whole((192, 64), f16), whole((64, 64), f32)
    want = c.copy()
    want[:50] += wide(a) @ wide(b)
    compiled = kernel[(3,)](a, b, c, 50, 192)
    check(c, want)
    if device in ("sim", "cuda"):
        assert copies(compiled) == {"load", "reduce"}


def test_a_descriptor_rounds_to_tf32_with_ties_to_even():
    @tegula.jit
    def kernel(source, out):
        store_whole(out, source.load([0, 0]))

    given = [0x3F800FFF, 0x3F801000, 0x3F801001, 0xBF803000, 0x7F7FFFFF, 0xFF800000, 0x7F800001, 0x7FFFFFFF]
    wanted = [0x3F800000, 0x3F800000, 0x3F802000, 0xBF804000, 0x7F800000, 0xFF800000, 0x7F800001, 0x7FFFFFFF]
    x, out = np.array([given], u32).view(f32), blank(8, f32)
    for rounds in (True, False):
        kernel[(1,)](TensorDescriptor.from_tensor(x, [1, 8], round_f32_to_tf32=rounds), out)
        assert out.view(u32).tolist() == (wanted if rounds else given)
    with pytest.raises(tegula.errors.LaunchError, match="round_f32_to_tf32 needs an array of fp32"):
        TensorDescriptor.from_tensor(x.view(i32), [1, 8], round_f32_to_tf32=True)
