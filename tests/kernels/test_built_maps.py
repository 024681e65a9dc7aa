"""Accesses whose base, strides and extents come from a table. On sm_90, the kernel builds their tensor maps."""

import re

import numpy as np
import pytest

import tegula
import tegula.language as tl

from .. import benchmarks
from .arrays import blank, check, f16, f32, i32, i64, whole, wide

NOWHERE = -1  # as an offset, for a null base


@tegula.jit
def matrix(Arena, row, BLOCK: tl.constexpr, padding: tl.constexpr = "zero"):
    """A row of the table has an offset in elements, two extents and a stride. No offset leaves the arena."""
    shape = [tl.load(row + 1), tl.load(row + 2)]
    return tl.make_tensor_descriptor(Arena + tl.load(row) // 8 * 8, shape, [tl.load(row + 3), 1], BLOCK, padding)


@tegula.jit
def grouped(In, Out, Table, groups, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    tile, before = tl.program_id(0), 0
    for g in range(groups):
        rows = Table + 12 * g
        M, N, K = tl.load(rows + 9).to(tl.int32), tl.load(rows + 10).to(tl.int32), tl.load(rows + 2).to(tl.int32)
        columns = tl.cdiv(N, BN)
        after = before + tl.cdiv(M, BM) * columns
        if tile < after:
            a, b, c = matrix(In, rows, (BM, BK)), matrix(In, rows + 4, (BK, BN)), matrix(Out, rows + 8, (BM, BN))
            while tile < after:
                m, n = (tile - before) // columns * BM, (tile - before) % columns * BN
                total = tl.zeros((BM, BN), tl.float32)
                for k in range(0, K, BK):
                    total += tl.dot(a.load([m, k]), b.load([k, n]))
                c.store([m, n], total)
                tile += tl.num_programs(0)
        before = after


def view(arena, offset, rows, columns, stride):
    return np.lib.stride_tricks.as_strided(arena[offset:], (rows, columns), (stride * arena.itemsize, arena.itemsize))


def groups_of(sizes):
    """The inputs, the table, and the output as it starts and as it should end. Each matrix has a stride of its own."""
    table, ends = [], [0, 0]
    for number, (m, n, k) in enumerate(sizes):
        for arena, rows, columns in [(0, m, k), (0, k, n), (1, m, n)]:
            stride = (tegula.cdiv(columns, 8) + 1 + number % 3) * 8
            table.append((ends[arena], rows, columns, stride))
            ends[arena] += rows * stride
    inputs, out = whole(ends[0] + 8, f16, -2, 2), blank(ends[1] + 8, f16)
    want = out.copy()
    for a, b, c in zip(table[::3], table[1::3], table[2::3]):
        view(want, *c)[...] = wide(view(inputs, *a)) @ wide(view(inputs, *b))
    return inputs, np.array(table, i64), out, want


def built_copies(compiled):
    return compiled.asm["sched"].count("built=1")


@pytest.fixture
def builds(device, capability):
    return device != "cpu" and capability == 90


@pytest.mark.parametrize(
    "tile, programs, num_warps, num_stages",
    [((128, 256, 64), 2, 8, 3), ((128, 128, 64), 1, 4, 4), ((64, 64, 32), 5, 4, 2), ((32, 16, 32), 140, 2, 3)],
)
def test_grouped_product(tile, programs, num_warps, num_stages, builds):
    sizes = [(130, 80, 336), (0, 64, 64), (1, 272, 32), (64, 16, 0), (70, 45, 77), (3, 1, 1), (9, 264, 20)]
    inputs, table, out, want = groups_of(sizes)
    compiled = grouped[(programs,)](inputs, out, table, len(sizes), *tile, num_warps=num_warps, num_stages=num_stages)
    check(out, want)
    assert not builds or (built_copies(compiled) == 3 and compiled.last_variant == "fast")


@pytest.mark.parametrize("tile, num_warps, num_stages", [((128, 256, 64), 8, 3), ((128, 128, 64), 4, 4)])
def test_the_benchmark_s_table_of_addresses(tile, num_warps, num_stages, device, builds):
    sizes = [(130, 80, 336), (0, 64, 64), (1, 272, 32), (64, 16, 0), (70, 45, 77), (300, 264, 200)]
    inputs, table, out, want = groups_of(sizes)
    if device == "cuda":
        inputs, out = (pytest.importorskip("torch").from_numpy(x).cuda() for x in (inputs, out))
    starts = [x.data_ptr() if device == "cuda" else x.ctypes.data for x in (inputs, inputs, out)]
    addresses, strides = starts + 2 * table[:, 0].reshape(-1, 3), i32(table[:, 3])
    kernel = benchmarks.load("other_kernels").grouped_descriptor_matmul
    compiled = kernel[(3,)](addresses, i32(sizes), strides, 6, *tile, num_warps=num_warps, num_stages=num_stages)
    check(out.cpu().numpy() if device == "cuda" else out, want)
    assert not builds or (built_copies(compiled) == 3 and compiled.last_variant == "fast")


@pytest.mark.devices("sim")
@pytest.mark.hopper
def test_building_is_kept_out_of_the_way_of_the_dots():
    """The store's map travels during the loop of dots, and the producer waits only once for both of its maps."""
    ptx = grouped.warmup(tl.float16, tl.float16, tl.int64, 3, 128, 128, 64, grid=(1,)).asm["ptx"]
    steps = re.findall(
        r"cp_fenceproxy|tensormap::generic.acquire|wgmma.commit_group|wgmma.wait_group.sync.aligned 0", ptx
    )
    publish, dot, acquire, drain = steps[:4]
    assert (publish, dot, acquire) == ("cp_fenceproxy", "wgmma.commit_group", "tensormap::generic.acquire")
    assert drain.endswith(" 0") and steps[-4:] == [publish, publish, acquire, acquire]


def many_small_groups(count):
    """Each has one step of one tile, so that a producer is as many maps ahead as it can be."""
    return groups_of([(1 + number * 7 % 64, 8 + number % 8 * 8, 1 + number * 5 % 32) for number in range(count)])


@pytest.mark.parametrize("programs, num_stages", [(1, 2), (1, 5), (3, 3)])
def test_a_new_map_for_every_copy(programs, num_stages):
    inputs, table, out, want = many_small_groups(24)
    grouped[(programs,)](inputs, out, table, 24, 64, 64, 32, num_stages=num_stages)
    check(out, want)


@pytest.mark.gpu
@pytest.mark.hopper
@pytest.mark.devices("cuda")
@pytest.mark.parametrize("programs", [1, 40, 132, 1500])
def test_launches_that_overlap_keep_their_maps_apart(programs):
    """Two streams and a graph run one kernel on different tables. A stale map or a shared one has the wrong extents."""
    torch = pytest.importorskip("torch")
    count, jobs = 1500, []
    for shift in range(3):
        inputs, table, out, want = many_small_groups(count + shift)
        arrays = [torch.from_numpy(x).cuda() for x in (inputs, out, table[3 * shift :])]
        want[: table[3 * shift + 2, 0]] = out[0]
        jobs.append((arrays, torch.from_numpy(want).cuda(), torch.cuda.Stream()))

    def launch(arrays):
        arrays[1].fill_(float(out[0]))
        return grouped[(programs,)](*arrays, count, 64, 64, 32)

    assert built_copies(launch(jobs[0][0])) == 3
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch(jobs[2][0])
    for _ in range(10):
        torch.cuda.synchronize()
        for arrays, _, stream in jobs * 3:
            with torch.cuda.stream(stream):
                graph.replay() if stream is jobs[2][2] else launch(arrays)
        torch.cuda.synchronize()
        assert all(torch.equal(arrays[1], want) for arrays, want, _ in jobs)


@tegula.jit
def read_blocks(Arena, Out, Row, Places, count, PADDING: tl.constexpr):
    offset = tl.load(Row)
    base = tl.where(offset == -1, 0, (Arena + offset).to(tl.int64)).to(Arena.dtype)
    shape = [tl.load(Row + 1), tl.load(Row + 2)]
    source = tl.make_tensor_descriptor(base, shape, [tl.load(Row + 3), 1], (16, 64), PADDING)
    total = tl.zeros((16, 64), tl.float32)
    for i in range(count):
        total += source.load([tl.load(Places + 2 * i), tl.load(Places + 2 * i + 1)]) * (i + 1)
    tl.store(Out + tl.arange(0, 16)[:, None] * 64 + tl.arange(0, 64), total)


def elements_of(row, place):
    """The indices in the arena of a block's elements, and which of them lie within the extents."""
    offset, rows, columns, stride = row
    i, j = np.indices((16, 64)) + np.array(place)[:, None, None]
    inside = (i >= 0) & (i < min(rows, 2**31)) & (j >= 0) & (j < columns)
    return (offset + i * stride + j)[inside], inside


NEAR = [(0, 0), (8, 32), (-5, -8), (32, 64)]
FAR = [(2**31 - 1, 0), (0, 2**31 - 8), (-(2**31), 0), (0, -(2**31)), (-16, 0), (2**31 - 9, -(2**31))]
MATRICES = {
    "plain": ((64, 40, 100, 104), NEAR + FAR),
    "smaller than a block": ((64, 3, 5, 8), NEAR),
    "rows that end with a chunk": ((64, 40, 96, 104), NEAR),
    "no rows": ((NOWHERE, 0, 100, 104), NEAR + FAR),
    "no columns": ((NOWHERE, 40, 0, 0), NEAR),
    "negative extents": ((NOWHERE, -3, -(2**31), -8), NEAR + FAR),
    "never reached": ((NOWHERE, 40, 100, 104), FAR),
    "one row with any stride": ((64, 1, 100, -(2**50)), NEAR),
    "stride of zero": ((64, 40, 100, 0), NEAR),
    "negative stride": ((6000, 40, 100, -104), NEAR),
    "stride beyond a map's": ((64, 2, 100, 2**40), [(-15, 0), (2, 0)]),
    "extents beyond a map's": ((64, 2**31 - 1, 2**31 - 1, 136), NEAR),
    "coordinates beyond a map's": ((64 - (2**31 - 40) * 64, 2**31 - 1, 64, 64), [(2**31 - 40, 0), (2**31 - 9, 0)]),
}


@pytest.mark.parametrize(
    "name, padding", [(name, "zero") for name in MATRICES] + [("rows that end with a chunk", "nan")]
)
def test_loads_of_any_matrix(name, padding, builds):
    row, places = MATRICES[name]
    arena, out, want = whole(8192, f32), blank((16, 64), f32), np.zeros((16, 64))
    for number, place in enumerate(places[:2] if padding == "nan" else places):
        indices, inside = elements_of(row, place)
        want[inside] += arena[indices] * (number + 1)
        want[~inside] += np.nan if padding == "nan" else 0
    compiled = read_blocks[(1,)](arena, out, i64(row), i32(places), number + 1, padding)
    check(out, want)
    assert not builds or built_copies(compiled) == 1


@tegula.jit
def write_blocks(Arena, Row, Places, count, ADDS: tl.constexpr):
    target = matrix(Arena, Row, (16, 64))
    for i in range(count):
        block = tl.arange(0, 16)[:, None] + tl.arange(0, 64) + i
        place = [tl.load(Places + 2 * i), tl.load(Places + 2 * i + 1)]
        target.atomic_add(place, block) if ADDS else target.store(place, block)


@pytest.mark.parametrize(
    "name, dtype, adds",
    [(name, f16, False) for name in MATRICES if name != "stride of zero"]
    + [("stride of zero", i32, True), ("plain", f32, True), ("plain", f16, True)],
)
def test_stores_to_any_matrix(name, dtype, adds, builds):
    row, places = MATRICES[name]
    row = (2**40 if row[0] == NOWHERE else row[0], *row[1:])
    arena = whole(8192, dtype)
    want = arena.copy()
    for number, place in enumerate(places):
        indices, inside = elements_of(row, place)
        values = (np.indices((16, 64)).sum(0) + number)[inside].astype(dtype)
        np.add.at(want, indices, values) if adds else np.put(want, indices, values)
    compiled = write_blocks[(1,)](arena, i64(row), i32(places), len(places), adds)
    check(arena, want)
    assert not builds or built_copies(compiled) == 1


@tegula.jit
def paged_product(Arena, B, Out, Pages, Sizes, steps):
    """Each step has an address of its own, or none. One map serves them all."""
    rows, depths = tl.arange(0, 64), tl.arange(0, 32)
    height, stride = tl.load(Sizes), tl.multiple_of(tl.load(Sizes + 1), 8)
    total = tl.zeros((64, 64), tl.float32)
    for k in range(steps):
        distance = tl.load(Pages + k)
        page = tl.multiple_of(tl.where(distance < 0, 0, Arena.to(tl.int64) + distance).to(Arena.dtype), 16)
        a = tl.load(page + rows[:, None] * stride + depths, (rows < height)[:, None] & (distance >= 0))
        total = tl.dot(a, tl.load(B + (k * 32 + depths)[:, None] * 64 + rows), total)
    tl.store(Out + rows[:, None] * 64 + rows, total)


@pytest.mark.parametrize("height, stride", [(50, 40), (2**31 - 1, 32), (64, 0), (-1, 8)])
def test_pointers_whose_base_changes_in_every_step(height, stride, builds):
    offsets = [4096, NOWHERE, 8, 2048, NOWHERE, 800]
    arena, b, out, a = whole(8192, f16), whole((6 * 32, 64), f16), blank((64, 64), f32), np.zeros((64, 6, 32))
    for step, offset in enumerate(offsets):
        a[: max(height, 0), step] = view(arena, offset, np.clip(height, 0, 64), 32, stride) if offset >= 0 else 0
    compiled = paged_product[(1,)](arena, b, out, i64(offsets) * 2, i32([height, stride]), 6)
    check(out, a.reshape(64, -1) @ wide(b))
    assert not builds or built_copies(compiled) == 1
