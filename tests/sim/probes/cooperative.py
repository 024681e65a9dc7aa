"""Probes of the instructions in which lanes work together: shuffles, matrices and asynchronous copies."""

import itertools

import ml_dtypes
import numpy as np

from tests.sim.probes.probe import MapOfMemory, Probe

DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "f32": np.float32,
    "f64": np.float64,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "s8": np.int8,
    "u8": np.uint8,
    "s32": np.int32,
}
LANE = np.arange(32)


def noise(*shape, dtype=np.uint16):
    return np.random.default_rng(shape).integers(0, np.iinfo(dtype).max, shape, dtype)


def warp_probes():
    a, odd = noise(32, dtype=np.uint32), noise(32) % 2
    ballot = int((odd.astype(np.int64) << LANE).sum())

    def probe(name, body, d, bits=32, **more):
        return Probe(name, body, {"a": (32, a), "b": (1, odd)}, {"d": (bits, np.broadcast_to(d, 32)), **more})

    for mode, width in itertools.product(("up", "down", "bfly", "idx"), (32, 8)):
        first = LANE // width * width
        source = {"up": LANE - 3, "down": LANE + 3, "bfly": LANE ^ 3, "idx": first + 3}[mode]
        valid = (first <= source) & (source < first + width)
        body = f"shfl.sync.{mode}.b32 d|e, a, 3, {32 - width << 8 | 31 * (mode != 'up')}, -1;"
        yield probe(f"shfl.{mode} in {width}", body, a[np.where(valid, source, LANE)], e=(1, valid))
    yield probe("shfl.idx by lane", "shfl.sync.idx.b32 d, a, a, 31, -1;", a[a % 32])
    yield probe("vote.ballot", "vote.sync.ballot.b32 d, !b, -1;", ~ballot)
    yield probe("vote.any", "vote.sync.any.pred d, b, -1;", 1, bits=1)
    yield probe("vote.all", "vote.sync.all.pred d, b, -1;", 0, bits=1)
    yield probe("redux.add", "redux.sync.add.s32 d, a, -1;", a.sum())
    yield probe("redux.min.s32", "redux.sync.min.s32 d, a, -1;", a.view(np.int32).min())
    yield probe("redux.max.u32", "redux.sync.max.u32 d, a, -1;", a.max())
    yield probe("redux.xor", "redux.sync.xor.b32 d, a, -1;", np.bitwise_xor.reduce(a))
    yield probe("match.any", "selp.b32 x, 5, 9, b; match.any.sync.b32 d, x, -1;", np.where(odd, ballot, ~ballot))
    yield probe("elect", "elect.sync _|d, -1;", LANE == 0, bits=1)
    yield probe("bar.red.popc", "bar.red.popc.u32 d, 1, 32, b;", odd.sum())
    yield probe("lanemask_lt", "mov.u32 d, %lanemask_lt;", (1 << LANE) - 1)


def registers(name, matrix, count, place):
    """Deals a matrix out to threads: element j of register r of thread (warp, g, t) is matrix[place(...)]."""
    bits = max(32, 8 * matrix.itemsize)
    thread, j = np.ogrid[: 128 if len(matrix) == 64 else 32, : bits // 8 // matrix.itemsize]
    g, t = thread % 32 // 4, thread % 4
    held = {}
    for r in range(count):
        row, column = np.broadcast_arrays(*place(g, t, r, j, j.size))
        elements = np.ascontiguousarray(matrix[row + thread // 32 * 16, column])
        held[f"{name}{r}"] = (bits, elements.view(f"u{bits // 8}").ravel())
    return held


def fragment(name, matrix, place):
    threads = 128 if len(matrix) == 64 else 32
    return registers(name, matrix, matrix.nbytes // threads // max(4, matrix.itemsize), place)


def in_a(g, t, r, j, e):
    return g + 8 * (r % 2), e * t + j + 4 * e * (r // 2)


def in_b(g, t, r, j, e):
    return e * t + j + 4 * e * r, g


def in_d(g, t, r, j, e):
    i = r * e + j
    return g + 8 * (i // 2 % 2), 8 * (i // 4) + 2 * t + i % 2


def listed(held):
    return "{" + ", ".join(held) + "}"


def operand(kind, rows, columns, seed):
    """Small integers, whose sums are exact, and the same as the instruction is given them."""
    low, high = {"u8": (0, 256), "s8": (-128, 128)}.get(kind, (-4, 5))
    values = np.random.default_rng([rows, columns, seed]).integers(low, high, (rows, columns))
    given = values.astype(DTYPES[kind])
    if kind == "tf32":  # bits that the instruction must drop, where rounding would carry
        given = (given.view(np.uint32) | np.uint32(0x1FFF) * (values != 0)).view(np.float32)
    return values, given


def mma(m, k, result, a_kind, b_kind):
    (a, given_a), (b, given_b) = operand(a_kind, m, k, 0), operand(b_kind, k, 8, 1)
    c, given_c = operand(result, m, 8, 2)
    inputs = [fragment("a", given_a, in_a), fragment("b", given_b, in_b), fragment("c", given_c, in_d)]
    d = fragment("d", (a @ b + c).astype(DTYPES[result]), in_d)
    mnemonic = f"mma.sync.aligned.m{m}n8k{k}.row.col.{result}.{a_kind}.{b_kind}.{result}"
    body = f"{mnemonic} {', '.join(map(listed, [d, *inputs]))};"
    return Probe(mnemonic, body, inputs[0] | inputs[1] | inputs[2], d)


def mma_probes():
    yield from (mma(16, k, result, "f16", "f16") for k in (8, 16) for result in ("f32", "f16"))
    yield from (mma(16, k, "f32", "bf16", "bf16") for k in (8, 16))
    yield from (mma(16, k, "f32", "tf32", "tf32") for k in (4, 8))
    yield from (mma(m, k, "s32", "s8", "s8") for m, k in ((8, 16), (16, 16), (16, 32)))
    yield mma(16, 32, "s32", "u8", "s8")
    yield from (mma(16, 32, "f32", *kinds) for kinds in (("e4m3", "e4m3"), ("e5m2", "e4m3")))
    yield from (mma(m, k, "f64", "f64", "f64") for m, k in ((8, 4), (16, 4), (16, 8), (16, 16)))


def square_registers(name, squares, transposed):
    held = {}
    for q, square in enumerate(squares):
        held[f"{name}{q}"] = (32, np.ascontiguousarray(square.T if transposed else square).view(np.uint32).ravel())
    return held


def matrix_move_probes():
    image, rows = noise(64, 8), np.random.default_rng(0).permutation(64)[:32]
    address, at = {"a": (32, 16 * rows)}, "add.u32 x, s, a;"
    for count, suffix in itertools.product((1, 2, 4), ("", ".trans")):
        form, used = f"sync.aligned.m8n8.x{count}{suffix}.shared.b16", rows[: 8 * count]
        d = square_registers("d", image[used].reshape(-1, 8, 8), suffix)
        yield Probe(f"ldmatrix.{form}", f"{at} ldmatrix.{form} {listed(d)}, [x];", address, d, image=image)
        after = image.copy()
        after[used] = noise(8 * count, 8) ^ 0x5555
        b = square_registers("b", after[used].reshape(-1, 8, 8), suffix)
        body = f"{at} stmatrix.{form} [x], {listed(b)};"
        yield Probe(f"stmatrix.{form}", body, address | b, image=image, image_after=after)
    before, after = (square_registers(name, [image[:8]], name == "d") for name in "ad")
    yield Probe("movmatrix", "movmatrix.sync.aligned.m8n8.trans.b16 d0, a0;", before, after)


def swizzled(address, width):
    return address ^ (address >> 7) % (width // 16) << 4 if width else address


def lay_out(image, start, matrix, width, transposed):
    """Writes an M or N by K operand, as the last step along K of its tile. Gives its descriptor within the image."""
    m, k, byte = np.ogrid[: len(matrix), : matrix.shape[1], : matrix.itemsize]
    mb, kb = m * matrix.itemsize + byte, k * matrix.itemsize + byte
    leading, stride = (16 * width, 8 * width) if width else (128, 256)
    if transposed and width:
        offset = mb // width * leading + mb % width + k // 8 * stride + k % 8 * width
    elif transposed:
        offset = mb // 16 * stride + mb % 16 + k // 8 * leading + k % 8 * 16
    elif width:
        start += width - 32
        offset = m // 8 * stride + m % 8 * width + kb
    else:
        offset = m // 8 * stride + m % 8 * 16 + kb // 16 * leading + kb % 16
    image[swizzled(start + offset, width)] = np.ascontiguousarray(matrix).view(np.uint8).reshape(offset.shape)
    return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | {0: 0, 128: 1, 64: 2, 32: 3}[width] << 62


def wgmma(n, result, a_kind, b_kind=None, *, width=128, transposed="", in_registers=False, adds=True, sign=1):
    b_kind, k = b_kind or a_kind, 32 // np.dtype(DTYPES[a_kind]).itemsize
    (a, given_a), (b, given_b) = operand(a_kind, 64, k, 0), operand(b_kind, n, k, 1)
    c, given_c = operand(result, 64, n, 2)
    image = np.zeros(8192 + max(n, 64) * 128, np.uint8)
    descriptors = {
        "left": (64, [lay_out(image, 0, given_a, width, "a" in transposed)] * 128),
        "right": (64, [lay_out(image, 8192, given_b, width, "b" in transposed)] * 128),
    }
    held = fragment("a", given_a, in_a) if in_registers else {}
    d = fragment("d", (sign * a @ b.T + c * adds).astype(DTYPES[result]), in_d)
    operands = [listed(d), listed(held) if held else "left", "right", "p"] + [sign, 1] * (result != "s32")
    if k == 16:
        operands += [int(side in transposed) for side in ("b" if held else "ab")]
    shape = f"m64n{n}k{k}.{result}.{a_kind}.{b_kind}"
    body = f"""bfe.u32 x, s, 4, 14; cvt.u64.u32 z, x; add.u64 left, left, z; add.u64 right, right, z;
      setp.{"lt" if adds else "ge"}.u32 p, t, 128;
      wgmma.fence.sync.aligned;
      wgmma.mma_async.sync.aligned.{shape} {", ".join(map(str, operands))};
      wgmma.commit_group.sync.aligned;
      wgmma.wait_group.sync.aligned 0;"""
    notes = [f"swizzle {width}", transposed and f"{transposed} transposed", held and "registers"]
    notes += [not adds and "overwriting", sign < 0 and "negated"]
    name = ", ".join([f"wgmma.{shape}", *filter(None, notes)])
    return Probe(name, body, descriptors | held | fragment("d", given_c, in_d), d, 128, image)


def wgmma_probes():
    for width in (0, 32, 64, 128):
        yield from (wgmma(128, "f32", "f16", width=width, transposed=sides) for sides in ("", "a", "b"))
        yield wgmma(32, "f32", "tf32", width=width)
        yield wgmma(32, "f32", "e4m3", width=width)
    yield wgmma(256, "f32", "bf16", transposed="ab")
    yield wgmma(24, "f32", "bf16", adds=False)
    yield wgmma(8, "f32", "f16", sign=-1)
    yield wgmma(64, "f16", "f16")
    yield wgmma(16, "f16", "e4m3", "e5m2")
    yield wgmma(32, "s32", "s8")
    yield wgmma(48, "s32", "u8", width=64)
    yield wgmma(64, "f32", "f16", in_registers=True, transposed="b")
    for result, kind in (("f32", "bf16"), ("f32", "tf32"), ("f32", "e5m2"), ("s32", "s8")):
        yield wgmma(16, result, kind, in_registers=True)


def memory_probes():
    memory, image = noise(32, 16, dtype=np.uint8), noise(512, dtype=np.uint8).reshape(32, 16)
    at = "mad.wide.u32 z, t, 16, g; mad.lo.u32 x, t, 16, s;"
    for kind, bits, dtype in (("s8", 32, "i1"), ("u8", 16, "u1"), ("s16", 32, "i2"), ("s32", 64, "i4")):
        outputs = {"d": (bits, memory.view(dtype)[:, 0])}
        yield Probe(f"ld.global.{kind}", f"{at} ld.global.{kind} d, [z];", {}, outputs, memory=memory)
    outputs = {f"d{i}": (16, memory.view("u2")[:, 4 + i]) for i in range(4)}
    body = f"""{at} createpolicy.fractional.L2::evict_first.b64 map, 1.0;
      ld.global.nc.L1::no_allocate.L2::cache_hint.v4.b16 {listed(outputs)}, [z+8], map;"""
    yield Probe("ld.global.nc.v4 with a policy", body, {}, outputs, memory=memory)

    sums = LANE[:, None] * np.float32([1, 2, 3, 4])
    body = f"{at} cvt.rn.f32.u32 y, t; red.global.add.v4.f32 [z], {{y, y, y, y}};"
    yield Probe(
        "red.global.add.v4.f32", body, memory=sums.astype("f4"), memory_after=(sums + LANE[:, None]).astype("f4")
    )

    for name, size, limit, kept in [
        ("ca", 4, "", 4),
        ("ca", 8, ", b", 8 * (LANE % 2 == 0)),
        ("cg", 16, ", a", LANE % 17),
    ]:
        after = image.copy()
        after[:, :size] = np.where(np.arange(size) < np.reshape(kept, (-1, 1)), memory[:, :size], 0)
        body = (
            f"{at} cp.async.{name}.shared.global [x], [z], {size}{limit}; cp.async.commit_group; cp.async.wait_group 0;"
        )
        inputs = {"a": (32, LANE % 17), "b": (1, LANE % 2)}
        yield Probe(f"cp.async of {size}{limit}", body, inputs, image=image, image_after=after, memory=memory)


def box_places(memory, tensor_map, corner):
    """For each element of the box: whether the tensor has it, its index there, and its index in shared memory."""
    index = np.indices(tensor_map.box).reshape(len(corner), -1) + np.array(corner)[:, None]
    extents = np.array(memory.shape)[:, None]
    inside = ((index >= 0) & (index < extents)).all(0)
    shared = swizzled(np.arange(inside.size) * memory.itemsize, tensor_map.swizzle) // memory.itemsize
    return inside, tuple(index[:, inside]), shared


def by_first_thread(body):
    return f"setp.ne.u32 p, t, 0; @p bra done;\n{body}\ndone:"


def awaited(copy, size):
    """The wait is bounded, so that a wrong count of bytes cannot hang a GPU."""
    return by_first_thread(f"""mbarrier.init.shared.b64 [own], 1; fence.proxy.async;
      mbarrier.arrive.expect_tx.shared.b64 _, [own], {size}; {copy}
      mov.u32 x, 0;
    spin:
      mbarrier.test_wait.parity.shared.b64 q, [own], 0; add.u32 x, x, 1;
      setp.lt.and.u32 q, x, 10000000, !q; @q bra spin;""")


def coordinates(corner):
    """Sets registers to the corner's coordinates, and lists them innermost first."""
    names = [f"at{axis}" for axis in range(len(corner))]
    moves = " ".join(f".reg .b32 {name}; mov.b32 {name}, {value};" for name, value in zip(names, corner))
    return moves, f"[map, {listed(names[::-1])}]"


def tma_load(note, memory, tensor_map, corner):
    inside, index, shared = box_places(memory[..., : tensor_map.columns], tensor_map, corner)
    after = np.full(inside.size * memory.itemsize // 2, 0x7FF7 * tensor_map.fill_with_nan, np.uint16).view(memory.dtype)
    after[shared[inside]] = memory[index]
    moves, source = coordinates(corner)
    copy = (
        f"cp.async.bulk.tensor.{len(corner)}d.shared::cluster.global.mbarrier::complete_tx::bytes [s], {source}, [own];"
    )
    body, image = moves + awaited(copy, after.nbytes), noise(after.nbytes, dtype=np.uint8)
    return Probe(f"TMA load, {note}", body, image=image, image_after=after, memory=memory, map=tensor_map)


def tma_store(note, memory, tensor_map, corner, adds=False):
    """A store writes whole pieces of 16 bytes, also where a row ends within one."""
    step = 16 // memory.itemsize
    columns = -(-(tensor_map.columns or memory.shape[-1]) // step) * step
    inside, index, shared = box_places(memory[..., :columns], tensor_map, corner)
    image, after = (noise(inside.size) % 1000).astype(memory.dtype), memory.copy()
    after[index] = image[shared[inside]] + memory[index] * adds
    moves, target = coordinates(corner)
    mnemonic = f"cp{'.reduce' * adds}.async.bulk.tensor.{len(corner)}d.global.shared::cta{'.add' * adds}.bulk_group"
    body = moves + by_first_thread(f"{mnemonic} {target}, [s]; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;")
    return Probe(f"TMA store, {note}", body, image=image, memory=memory, memory_after=after, map=tensor_map)


def tma_probes():
    matrix = noise(40, 96)
    for width in (0, 32, 64, 128):
        tensor_map = MapOfMemory((16, (width or 48) // 2), width)
        yield tma_load(f"swizzle {width}", matrix, tensor_map, (3, 8))
        yield tma_store(f"swizzle {width}", matrix, tensor_map, (3, 8))
    yield tma_load("before the start", matrix, MapOfMemory((16, 64), 128), (-5, -24))
    yield tma_load("past a ragged end", matrix, MapOfMemory((16, 64), 128, columns=85), (30, 48))
    yield tma_load("wholly outside", matrix, MapOfMemory((16, 64), 128), (64, 0))
    yield tma_load("NaN fill", matrix.view(np.float16), MapOfMemory((16, 32), fill_with_nan=True), (30, 80))
    yield tma_load("one dimension", noise(100, dtype=np.uint32), MapOfMemory((64,)), (60,))
    yield tma_load("three dimensions", noise(5, 6, 48, dtype=np.uint8), MapOfMemory((2, 8, 32), 32), (4, -1, 16))
    yield tma_store("past the end", matrix, MapOfMemory((16, 64), 128, columns=80), (30, 48))
    yield tma_store("past a ragged end", matrix, MapOfMemory((16, 64), 128, columns=85), (30, 48))
    for dtype in (np.float32, np.float16, np.int32):
        numbers = (matrix % 1000).astype(dtype)
        yield tma_store(f"adding {numbers.dtype}", numbers, MapOfMemory((8, 16)), (36, 8), adds=True)
    copy = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [s], [g+192], 384, [own];"
    yield Probe("bulk load", awaited(copy, 384), image=noise(192), image_after=matrix[1:3], memory=matrix)


def probes():
    for family in (warp_probes, mma_probes, matrix_move_probes, memory_probes, wgmma_probes, tma_probes):
        yield from family()
