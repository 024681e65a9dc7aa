"""What the schedule decides, seen in its notes, the PTX and the simulator's counters. tests/kernels checks results."""

import re

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.errors import ExecutionError, LaunchError, OutOfResources
from tegula.sim import Module

from .. import benchmarks
from ..kernels.arrays import bf16, blank, check, f16, f32, i32, normal, stored, strides, whole, wide

kernels = benchmarks.load("kernels")
WITHOUT_TMA = {"skip_passes": ("load-by-tma", "load-by-producer")}


@pytest.fixture(autouse=True)
def on_the_simulator(monkeypatch):
    monkeypatch.setenv("TEGULA_DEVICE", "sim")
    monkeypatch.setenv("TEGULA_SIM_MULTIPROCESSORS", "1")


def notes(compiled):
    return [note.split(": ", 1)[1] for note in compiled.metadata.notes]


def count(compiled, instruction):
    return len(re.findall(instruction, compiled.asm["ptx"]))


def matmul(tile=(128, 128, 64), size=(256, 256, 256), kernel=kernels.matmul, **options):
    m, n, k = size
    a, b, c = whole((m, k), f16), whole((k, n), f16), blank((m, n), f16)
    grid = (tegula.cdiv(m, tile[0]) * tegula.cdiv(n, tile[1]),)
    compiled = kernel[grid](a, b, c, m, n, k, *strides(a), *strides(b), *tile, **options)
    check(c, wide(a) @ wide(b))
    return compiled


def attention(causal, **options):
    q, k, v = (normal((256, 64), f16) for _ in range(3))
    out, lse = blank((256, 64), f16), blank(256, f32)
    return kernels.attention[(2, 1)](q, k, v, out, lse, 256, 0.125, 64, causal, 128, 64, num_warps=8, **options)


def assert_wastes_no_memory_traffic(compiled):
    assert compiled.counters.global_sectors == compiled.counters.fewest_global_sectors
    assert compiled.counters.bank_conflicts == 0


def test_aligned_accesses_are_16_bytes_wide():
    x, out = normal(4096, bf16), blank(4096, bf16)
    compiled = kernels.add[(4,)](x, x, out, 4096, 1024)
    assert count(compiled, r"(ld|st)\.global") == count(compiled, r"(ld|st)\.global\.v4\.b32") == 3
    assert_wastes_no_memory_traffic(compiled)


@pytest.mark.parametrize("dtype", [np.int8, bf16, f32, np.float64])
def test_a_transpose_is_coalesced_and_free_of_conflicts(dtype):
    x, out = whole((128, 128), dtype), blank((128, 128), dtype)
    compiled = kernels.transpose[(2, 2)](x, out, 128, 128, 64)
    assert count(compiled, "bar.sync") == 1
    assert_wastes_no_memory_traffic(compiled)


def test_each_reduction_across_warps_takes_one_barrier():
    x, out = normal((2, 4096), bf16), blank((2, 4096), bf16)
    assert count(kernels.softmax[(2,)](x, out, 4096, 4096), "bar.sync") == 2


def test_a_plain_matmul_gets_the_whole_pipeline():
    compiled = matmul()
    assert notes(compiled) == ["uses TMA"] * 3 + ["persistent", "specialized: 4 warps compute and 4 load"]
    assert count(compiled, r"wait_group\.sync\.aligned 1") == 1
    assert count(compiled, "bar.sync") == 1  # after the mbarriers are set up
    assert compiled.last_variant == "fast"
    assert_wastes_no_memory_traffic(compiled)


def test_without_tma_a_matmul_is_pipelined_by_cp_async():
    compiled = matmul(**WITHOUT_TMA)
    assert notes(compiled) == ["pipelined by cp.async, in 3 stages"]
    assert count(compiled, r"cp\.async\.cg\.shared\.global.*, 16") > 0 == count(compiled, r"ld\.global")
    assert count(compiled, r"wait_group\.sync\.aligned 1") == 1
    assert_wastes_no_memory_traffic(compiled)


@pytest.mark.parametrize(
    ("skipped", "note"),
    [("store-by-tma", "uses TMA"), ("order-programs", "persistent"), ("load-by-tma,load-by-producer", "specialized")],
)
def test_each_step_can_be_switched_off(skipped, note):
    def times(compiled):
        return sum(text.startswith(note) for text in notes(compiled))

    assert times(matmul(skip_passes=skipped)) == times(matmul()) - 1


def test_the_notes_say_why_an_access_has_no_tma():
    reasons = [note for note in notes(matmul(size=(128, 128, 100))) if note.startswith("no TMA")]
    assert len(reasons) == 1 and "16 bytes" in reasons[0]


@tegula.jit
def split_depth(A, C, trips):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    acc = tl.zeros((64, 64), tl.float32)
    for i in range(trips):
        a = tl.load(A + (tl.program_id(0) * trips + i) * 4096 + at)
        acc = tl.dot(a, a, acc)
    tl.atomic_add(C + at, acc)


def test_an_atomic_after_the_loop_leaves_its_loads_to_tma():
    a, c = whole((8, 64, 64), f16), np.zeros((64, 64), f32)
    assert "uses TMA" in notes(split_depth[(4,)](a, c, 2))
    check(c, (wide(a) @ wide(a)).sum(0))


def test_small_dots_use_mma_and_read_fragments_as_matrices():
    compiled = matmul((16, 64, 64), (16, 128, 256))
    assert count(compiled, r"mma\.sync") > 0 == count(compiled, "wgmma") + count(compiled, r"ld\.shared\.b16")
    assert compiled.counters.bank_conflicts == 0


def test_stages_give_way_to_shared_memory():
    compiled = matmul((128, 256, 64), num_warps=8, num_stages=9, **WITHOUT_TMA)
    assert notes(compiled) == ["pipelined by cp.async, in 4 stages"]


def test_operands_that_cannot_fit_are_refused():
    with pytest.raises(OutOfResources, match="shared memory"):
        matmul((128, 128, 512), (128, 128, 512))


def test_an_accumulator_too_large_for_its_warps_gets_more():
    assert "takes 8 warps, so that the result fits in registers" in notes(matmul((128, 256, 64), num_warps=4))


def test_attention_keeps_its_weights_in_registers_and_takes_turns():
    compiled = attention(causal=False)
    assert "convert" not in compiled.asm["sched"]
    assert {"persistent", "two warpgroups take turns at the tensor cores"} <= set(notes(compiled))


def test_a_turn_goes_on_into_the_loop_of_the_causal_mask():
    kept = [attention(causal).asm["plan"].count("keeps its last turn for the next loop") for causal in (False, True)]
    assert kept == [0, 1]


def test_one_warpgroup_of_attention_gives_up_a_stage_for_a_second_block():
    arguments = [tl.float16] * 4 + [tl.float32, 4096, 0.1, 128, False, 64, 64]
    compiled = kernels.attention.warmup(*arguments, grid=(1,), num_warps=4, num_stages=3)
    assert 2 * (compiled.metadata.shared + 1024) <= 228 * 1024
    assert "buffer<2 of" in compiled.asm["sched"]


def test_a_loop_of_dots_that_also_stores_keeps_its_stages():
    arguments = [tl.float16] * 4 + [tl.int32, 32, 128, 64, 64]
    compiled = kernels.linear_attention.warmup(*arguments, grid=(1,), num_warps=4, num_stages=3)
    assert compiled.asm["plan"].count("by the producer, 3 slots") == 3


@pytest.mark.parametrize("size, slots", [(128, 2), (256, 1)])
def test_the_queries_get_a_second_slot_where_there_is_room(size, slots):
    arguments = [tl.float16] * 4 + [tl.float32, 4096, 0.1, size, False, 128, 64]
    compiled = kernels.attention.warmup(*arguments, grid=(1,), num_warps=8, num_stages=3)
    fewest = min(map(int, re.findall(r"= ring .*buffer<(\d+) of", compiled.asm["sched"])))
    assert fewest == slots


def test_causal_attention_is_persistent_with_a_deal_of_long_and_short_programs():
    dealt = "each block takes long and short programs alike: they grow along axis 0"
    assert {"persistent", dealt} <= set(notes(attention(causal=True)))


def test_a_grid_that_cannot_be_persistent_keeps_its_producer():
    a, b, c = whole((128, 128), f16), stored(whole((128, 128), f16), "column"), blank((128, 128), f16)
    plain_stores = {"skip_passes": ("store-by-tma",)}  # both programs write the same tile
    compiled = kernels.matmul[(1, 2)](a, b, c, 128, 128, 128, *strides(a), *strides(b), 128, 128, 64, **plain_stores)
    assert compiled.last_variant == "without_order-programs" and notes(compiled.last).count("uses TMA") == 2
    check(c, wide(a) @ wide(b))


@tegula.jit
def divide_by(X, Out, DIVISOR: tl.constexpr):
    i = tl.arange(0, 128)
    x = tl.load(X + i)
    tl.store(Out + i, x // DIVISOR)
    tl.store(Out + 128 + i, x % DIVISOR)


@pytest.mark.parametrize("dtype", [np.int8, i32, np.uint32, np.int64, np.uint64])
def test_a_division_by_a_constant_is_a_multiplication(dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    for divisor in [2, 3, 7, 64, 100, high // 2 + 2, high, *([-2, -7, low] if low < 0 else [])]:
        near = [n * divisor + d for n in (0, 1, -1, high // divisor, low // divisor) for d in (-1, 0, 1)]
        x = np.random.default_rng(0).integers(low, high, 128, dtype, endpoint=True)
        x[:17] = [min(max(n, low), high) for n in [*near, low, high]]
        out = blank((2, 128), dtype)
        compiled = divide_by[(1,)](x, out, divisor)
        quotients = [abs(int(n)) // abs(divisor) * (-1 if (n < 0) != (divisor < 0) else 1) for n in x]
        assert out.tolist() == [quotients, [int(n) - q * divisor for n, q in zip(x, quotients, strict=True)]]
        assert count(compiled, r"\b(div|rem)\.") == 0


@pytest.mark.parametrize("needed", [r"bar\.sync", r"cp\.async\.wait_group", r"wgmma\.wait_group\.sync\.aligned 1"])
def test_each_wait_in_the_pipelined_loop_is_needed(needed):
    compiled = matmul(num_warps=8, **WITHOUT_TMA)
    ptx = compiled.asm["ptx"]
    loop = ptx.index("cp.async.wait_group"), ptx.rindex("cp.async.commit_group")
    waits = [found for found in re.finditer(needed + "[^;]*;", ptx) if loop[0] <= found.start() < loop[1]]
    a, c = whole((128, 512), f16), blank((128, 128), f16)

    def run(text):
        for seed in range(4):
            arguments = [a, a.reshape(512, 128), c, 128, 128, 512, 512, 128]
            Module(text).run(*arguments, threads=256, shared=compiled.metadata.shared, seed=seed)

    run(ptx)
    assert waits
    for wait in waits:
        with pytest.raises(ExecutionError, match=r"race|unfinished|nothing"):
            run(ptx[: wait.start()] + ptx[wait.end() :])


@pytest.mark.parametrize(("depth", "is_specialized"), [(128, False), (512, True)])
def test_a_short_loop_of_small_dots_gets_no_producer(depth, is_specialized):
    @tegula.jit
    def kernel(A, C, DEPTH: tl.constexpr):
        at, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
        for k in range(0, DEPTH, 64):
            a = tl.load(A + at[:, None] * DEPTH + k + at[None, :])
            total = tl.dot(a, a.T, total)
        tl.store(C + at[:, None] * 64 + at[None, :], total)

    a, c = whole((64, depth), f16), blank((64, 64), f32)
    compiled = kernel[(1,)](a, c, depth)
    check(c, wide(a) @ wide(a).T)
    assert any(note.startswith("specialized") for note in notes(compiled)) == is_specialized
    assert is_specialized or compiled.metadata.shared <= 2 * a.nbytes


@tegula.jit
def many_loops(A, Out, trips, LOOPS: tl.constexpr):
    i = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    total = tl.zeros((16, 16), tl.float32)
    for _ in tl.static_range(LOOPS):
        for k in range(trips):
            total += tl.dot(tl.load(A + k * 256 + i), tl.load(A + (k + 1) * 256 + i))
    tl.store(Out + i, total)


def test_the_tensor_maps_stay_within_the_room_for_parameters():
    a, out = whole((3, 16, 16), f16), blank((16, 16), f32)
    compiled = many_loops[(1,)](a, out, 2, 130)
    check(out, 130 * (wide(a[:2]) @ wide(a[1:])).sum(0))
    assert 250 <= count(compiled, r"\.param \.align 64") < 32764 // 128
    assert "no TMA: the kernel's parameters have no room for another tensor map" in notes(compiled)


def test_a_setting_of_the_simulator_must_be_a_number(monkeypatch):
    monkeypatch.setenv("TEGULA_SIM_SEED", "7x")
    with pytest.raises(LaunchError, match="TEGULA_SIM_SEED must be a whole number, not '7x'"):
        matmul()
