"""Blocks of a persistent kernel work in pairs where L2 would hold them up, and fetch a common tile once."""

import numpy as np
import pytest

import tegula
import tegula.language as tl

from .. import benchmarks
from .arrays import blank, check, f16, f32, i32, strides, whole, wide

kernels = benchmarks.load("kernels")
pytestmark = [pytest.mark.devices("sim", "cuda"), pytest.mark.hopper]


def shares(compiled):
    return sum("share this tile" in note for note in compiled.metadata.notes) * (compiled.last_variant == "fast")


def multiply(size, tile=(64, 64, 64), b_by_column=True, kernel=kernels.matmul, **options):
    m, n, k = size
    a, b, c = whole((m, k), f16), whole((n, k), f16).T if b_by_column else whole((k, n), f16), blank((m, n), f16)
    grid = (tegula.cdiv(m, tile[0]) * tegula.cdiv(n, tile[1]),)
    compiled = kernel[grid](a, b, c, m, n, k, *strides(a), *strides(b), *tile, **options)
    check(c, wide(a) @ wide(b))
    return compiled


@pytest.mark.parametrize("multiprocessors", [1, 3])
@pytest.mark.parametrize("size", [(8, 8, 8), (72, 72, 72), (136, 136, 328), (56, 264, 200), (584, 56, 136)], ids=str)
@pytest.mark.parametrize("b_by_column", [True, False])
def test_any_number_of_programs_and_steps(size, b_by_column, multiprocessors, monkeypatch):
    monkeypatch.setenv("TEGULA_SIM_MULTIPROCESSORS", str(multiprocessors))
    monkeypatch.setenv("TEGULA_SIM_SEED", str(sum(size)))
    assert shares(multiply(size, b_by_column=b_by_column)) == 2


@pytest.mark.parametrize("kernel", [kernels.matmul, kernels.matmul_wrapped])
@pytest.mark.parametrize("b_by_column", [True, False])
def test_two_warpgroups_and_several_boxes(kernel, b_by_column, monkeypatch):
    monkeypatch.setenv("TEGULA_SIM_MULTIPROCESSORS", "2")
    compiled = multiply((264, 264, 328), (128, 256, 64), b_by_column, kernel, num_warps=8)
    assert shares(compiled) == 2
    assert "cluster: 2 blocks" in compiled.asm["plan"] and compiled.asm["plan"].count("multicast:") == 2


@pytest.mark.parametrize(
    "tile, num_warps, depth, variant",
    [((128, 256, 64), 8, 144, "fast"), ((64, 128, 64), 4, 192, "fast"), ((64, 128, 64), 4, 144, "unaligned")],
)
def test_with_rows_of_whole_sectors_only_small_tiles_that_split_lines_are_shared(tile, num_warps, depth, variant):
    compiled = multiply((256, 256, depth), tile, num_warps=num_warps)
    assert compiled.last_variant == variant and not shares(compiled)


def sectors_saved(depth):
    alone, paired = (multiply((128, 64, depth), skip_passes=skipped) for skipped in [("pair-blocks",), ()])
    return alone.counters.global_sectors - paired.counters.global_sectors


@pytest.mark.devices("sim")
@pytest.mark.parametrize("depth", [520, 528])
def test_a_common_tile_is_fetched_once(depth):
    b_sectors = 64 * depth * 2 // 32
    assert b_sectors <= sectors_saved(depth) <= b_sectors * 9 // 8 + 64


@pytest.mark.devices("sim")
def test_blocks_stay_apart_where_rows_are_whole_cache_lines():
    assert sectors_saved(512) == 0


@tegula.jit
def by_expert(A, B, Experts, C, K, stride):
    rows, depths = tl.arange(0, 64), tl.arange(0, 32)
    expert = tl.load(Experts + tl.program_id(0))
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 32):
        a = tl.load(A + (tl.program_id(0) * 64 + rows[:, None]) * stride + k + depths[None, :])
        b = tl.load(B + (expert * 64 + rows[None, :]) * stride + k + depths[:, None])
        total = tl.dot(a, b, total)
    tl.store(C + (tl.program_id(0) * 64 + rows[:, None]) * 64 + rows[None, :], total)


@pytest.mark.parametrize("depth", [0, 160])
def test_a_loaded_value_may_decide_what_is_common(depth, monkeypatch):
    monkeypatch.setenv("TEGULA_SIM_MULTIPROCESSORS", "1")
    experts = i32([0, 0, 1, 2, 2, 2, 1])
    a, b, c = whole((7, 64, 168), f16), whole((3, 64, 168), f16), blank((7, 64, 64), f32)
    compiled = by_expert[(7,)](a, b, experts, c, depth, 168)
    check(c, np.einsum("pmk,pnk->pmn", wide(a[..., :depth]), wide(b[experts, :, :depth])))
    assert shares(compiled) > 0 or depth == 0


@tegula.jit
def for_some_programs(A, B, C, K, stride):
    rows, depths = tl.arange(0, 64), tl.arange(0, 32)
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 32):
        a = tl.load(A + (tl.program_id(0) * 64 + rows[:, None]) * stride + k + depths[None, :])
        b = tl.load(B + rows[None, :] * stride + k + depths[:, None], tl.program_id(0) < 3, 0.0)
        total = tl.dot(a, b, total)
    tl.store(C + (tl.program_id(0) * 64 + rows[:, None]) * 64 + rows[None, :], total)


def test_a_condition_may_decide_what_is_common():
    a, b, c = whole((5, 64, 168), f16), whole((64, 168), f16), blank((5, 64, 64), f32)
    compiled = for_some_programs[(5,)](a, b, c, 160, 168)
    check(c, wide(a[..., :160]) @ wide(b[:, :160]).T * (np.arange(5) < 3)[:, None, None])
    assert shares(compiled) > 0
