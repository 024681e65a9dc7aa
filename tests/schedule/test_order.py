"""What the rules of memory order cost a product: its TMA, its stages, and the fences and barriers in its loops."""

import contextlib
import re

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.errors import ExecutionError

from .. import benchmarks
from ..kernels.arrays import f16, whole
from ..kernels.test_gates import JOBS, SIDE, TILE, WITH_PRODUCER, chain, listed_products


@tegula.jit
def product(A, B, C, Other, Flag, M, N, K, CHANGE: tl.constexpr, WIDTH: tl.constexpr = 256):
    m = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None]
    n = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)[None, :]
    k = tl.arange(0, 64)
    inside = (m < M) & (n < N)
    if CHANGE == "spin":
        while tl.load(Flag + 1, volatile=True) == 0:
            pass
        tl.atomic_add(Flag + 1, 0)
    if CHANGE == "store before":
        tl.store(Other + tl.arange(0, 256), 0)
    total = tl.zeros((128, WIDTH), tl.float32)
    for done in range(0, K, 64):
        a = tl.load(A + m * K + done + k[None, :], (m < M) & (done + k[None, :] < K))
        b = tl.load(B + (done + k[:, None]) * N + n, (done + k[:, None] < K) & (n < N))
        total = tl.dot(a, b, total)
        if CHANGE == "store within":
            tl.store(Other + tl.arange(0, 256), 0)
        if CHANGE == "counter" or CHANGE == "store before" or CHANGE == "store within" or CHANGE == "counter and C":
            tl.atomic_add(Flag, 1)
        if CHANGE == "tile":
            tl.atomic_add(Other + m * K + done + k[None, :], tl.full((128, 64), 1, tl.float32), m < M)
    if CHANGE == "C" or CHANGE == "counter and C":
        total += tl.load(C + m * N + n, inside)
    if CHANGE == "bias":
        total += tl.load(Other + n, n < N)
    tl.store(C + m * N + n, total, inside)
    if CHANGE == "signal":
        tl.atomic_add(Flag, 1)


def compiled(change, gpu="sm_90"):
    arrays = [tl.float16] * 3 + [tl.float32, tl.int32]
    with tegula.device(f"sim:{gpu}"):
        stages = 4 if gpu == "sm_90" else 3
        return product.warmup(*arrays, 4096, 4096, 4096, change, grid=(32, 16), num_warps=8, num_stages=stages)


def count(kernel, note):
    return sum(note in each for each in kernel.metadata.notes)


def loop_of_dots(kernel):
    """The text of the innermost loop of the schedule that has a dot."""
    lines = kernel.asm["sched"].splitlines()
    depths = [len(line) - len(line.lstrip()) for line in lines]
    dot = next(i for i, line in enumerate(lines) if re.search(r"dot_(async|warp)", line))
    first = max(i for i in range(dot) if depths[i] < depths[dot])
    return "\n".join(lines[first : next(i for i in range(dot, len(lines)) if depths[i] < depths[dot])])


def synchronizing(text):
    return re.findall(r"^\s*(barrier|fence)\b", text, re.MULTILINE)


@pytest.mark.parametrize(("change", "copies"), [("counter", 3), ("tile", 4), ("store before", 3)])
def test_an_unused_atomic_leaves_the_loop_without_fence_or_barrier(change, copies):
    kernel = compiled(change)
    assert count(kernel, "uses TMA") == copies and "atom." not in kernel.asm["ptx"]
    assert synchronizing(loop_of_dots(kernel)) == [] and ".release.gpu" not in kernel.asm["ptx"]
    assert kernel.asm["ptx"].count("fence.acq_rel") == (change == "store before")


def test_an_unused_atomic_costs_a_ring_of_copies_nothing():
    kernel = compiled("counter", "sm_80")
    assert count(kernel, "pipelined by cp.async, in 3 stages") == 1 and "red.relaxed" in kernel.asm["ptx"]
    assert synchronizing(loop_of_dots(kernel)) == synchronizing(loop_of_dots(compiled(None, "sm_80")))


@pytest.mark.parametrize("change", ["store within", "signal"])
def test_an_unused_atomic_still_releases_the_stores_before_it(change):
    kernel = compiled(change)
    assert re.search(r"st\.global.*bar\.sync.*red\.release\.gpu", kernel.asm["ptx"], re.DOTALL)
    assert count(kernel, "uses TMA") == (2 if change == "signal" else 3)


def test_an_unused_atomic_acquires_for_a_load_of_what_the_kernel_writes():
    kernel = compiled("counter and C")
    assert "atom.acq_rel" in kernel.asm["ptx"] and count(kernel, "uses TMA") == 2


def test_no_load_passes_the_unused_acquire_after_a_spin():
    kernel = compiled("spin")
    assert "atom.acq_rel" in kernel.asm["ptx"] and count(kernel, "uses TMA") == 0


def test_the_atomics_of_a_tile_share_their_fences():
    @tegula.jit
    def kernel(X):
        i = tl.arange(0, 1024)
        tl.store(X + 1024 + i, tl.atomic_add(X + i, 1))

    with tegula.device("sim"):
        found = re.findall(r"(?:fence|atom)\.\w+", kernel.warmup(tl.int32, grid=(1,)).asm["ptx"])
    assert found == ["fence.acq_rel", *["atom.relaxed"] * 8, "fence.acq_rel"]


@pytest.mark.parametrize("change", ["C", "bias"])
def test_a_load_after_the_loop_costs_no_stage_and_is_prefetched(change):
    kernel, plain = compiled(change), compiled(None)
    assert count(kernel, "uses TMA") == 3 and count(kernel, "leaves under the next tile's dots") == 1
    assert kernel.metadata.shared == plain.metadata.shared
    assert "prefetch_tile" in loop_of_dots(kernel) and "prefetch_tile" not in plain.asm["sched"]


def test_a_load_after_the_loop_leaves_room_for_a_second_block():
    arguments = [tl.float16] * 3 + [tl.float32, tl.int32, 4096, 4096, 4096]
    with tegula.device("sim:sm_90"):
        kernel, plain = (product.warmup(*arguments, change, 128, grid=(32, 32), num_stages=3) for change in ("C", None))
    assert kernel.metadata.shared == plain.metadata.shared < 114 * 1024


@pytest.fixture
def run_edited(monkeypatch, tmp_path):
    """Runs the listed products with a change to one of their stages."""
    for name, value in {"CACHE_DIR": tmp_path / "cache", "DUMP_DIR": tmp_path, "OVERRIDE_DIR": tmp_path}.items():
        monkeypatch.setenv(f"TEGULA_{name}", str(value))
    monkeypatch.setenv("TEGULA_SIM_GLOBAL_RACES", "1")

    def launch(jobs, form):
        table = np.int64(JOBS[jobs]) * [2 * TILE, 2 * TILE, 2 * TILE, 1]
        with tegula.device("sim"):
            tegula.jit(listed_products.fn)[(1,)](whole((12, SIDE, SIDE), f16), table, len(table), form, **WITH_PRODUCER)

    def run(jobs, form, stage, old, new):
        launch(jobs, form)
        [path] = tmp_path.glob(f"*.{stage}")
        text, changes = re.subn(old, new, path.read_text())
        assert changes > 0
        path.write_text(text)
        launch(jobs, form)

    return run


@pytest.mark.parametrize("form", ["pointers", "descriptors"])
@pytest.mark.parametrize("jobs", ["apart", "last tile"])
def test_the_roles_meet_only_where_bytes_do(run_edited, jobs, form):
    with contextlib.nullcontext() if jobs == "apart" else pytest.raises(ExecutionError, match="trap"):
        run_edited(jobs, form, "ptx", r"barrier\.sync 5, \d+;", "trap;")


@pytest.mark.parametrize("form", ["pointers", "descriptors"])
def test_the_simulator_finds_a_missing_gate(run_edited, form):
    with pytest.raises(ExecutionError, match=r"race on|missing proxy fence"):
        run_edited("much later", form, "sched", r"\n *gate .*", "")


@pytest.mark.parametrize("by_descriptors", [False, True])
@pytest.mark.parametrize("overlaps", [False, True])
def test_no_gate_is_taken_for_outputs_between_the_inputs_and_tables(monkeypatch, tmp_path, by_descriptors, overlaps):
    for name in ("TEGULA_DUMP_DIR", "TEGULA_OVERRIDE_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    sizes, arena = np.int32([(64, 64, 64), (0, 64, 64), (128, 64, 64), (64, 64, 64)]), np.zeros((15, 2 * TILE), f16)
    places = np.array([(0, 3, 2), (14, 14, 14), (4, 7, 6), (6 if overlaps else 8, 11, 10)])
    tables = []
    for place, table in [(1, arena.ctypes.data + places * 4 * TILE), (5, sizes), (9, np.full((4, 3), 64, np.int32))]:
        tables.append(arena[place].view(table.dtype)[: table.size])
        tables[-1][:] = table.ravel()
    kernels = benchmarks.load("other_kernels")
    kernel = kernels.grouped_descriptor_matmul if by_descriptors else kernels.grouped_matmul

    def launch():
        with tegula.device("sim"):
            tegula.jit(kernel.fn)[(1,)](*tables[: 2 + by_descriptors], 4, 64, 64, 64, **WITH_PRODUCER)

    launch()
    [path] = tmp_path.glob("*.ptx")
    path.write_text(re.sub(r"barrier\.sync 5, \d+;", "trap;", path.read_text()))
    with pytest.raises(ExecutionError, match="trap") if overlaps else contextlib.nullcontext():
        launch()


def test_the_entries_of_a_row_share_a_gate():
    with tegula.device("sim"):
        sched = listed_products.warmup(tl.float16, tl.int64, 3, "descriptors", grid=(1,)).asm["sched"]
    # In each role: for the row, for A and for B, and for the store.
    assert len(re.findall(r"\n *gate ", sched)) == 2 * 4


def test_wide_loads_from_a_table_get_no_producer_that_would_need_gates_and_maps():
    with tegula.device("sim"):
        own, produced = (
            listed_products.warmup(tl.float16, tl.int64, 3, "pointers", grid=(1,), **options).asm["ptx"]
            for options in ({}, WITH_PRODUCER)
        )
    assert "cp.async.cg" in own and "mbarrier" not in own
    assert "tensormap.replace" in produced


def test_a_failed_guard_costs_a_gate_and_not_the_producer():
    x, y = whole((9, SIDE, SIDE), f16), whole((5, SIDE, SIDE), f16)
    with tegula.device("sim"):
        apart, shared = (chain[(1,)](x, y, out, 4, 5, TILE).last for out in (x.copy(), x))
    assert [count(kernel, "uses TMA") for kernel in (apart, shared)] == [3, 3]
    assert [count(kernel, "waits at a gate") for kernel in (apart, shared)] == [0, 1]
