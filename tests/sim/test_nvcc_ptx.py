"""nvcc's PTX gives right results, and no false report."""

import time

import numpy as np
import pytest

from tegula import sim
from tegula.errors import ExecutionError
from tests.sim.hopper_kernels import ATTENTION_SWITCHES, GEMM_SWITCHES, attention, gemm


@pytest.mark.parametrize(
    ("kernel", "switches"),
    [
        (gemm, ()),
        (gemm, ("ROW_MAJOR_B", "TMA_STORE", "PERSISTENT", "LATE_STORE")),
        (gemm, ("BF16", "TMA_STORE", "MULTICAST")),
        (gemm, GEMM_SWITCHES),
        (attention, ()),
        (attention, ("CAUSAL", "PRODUCER", "PING_PONG")),
        (attention, ("FOLD_SCALE", "OVERLAP", "SPLIT_BLOCK", "PERSISTENT")),
        (attention, ATTENTION_SWITCHES),
    ],
    ids=lambda value: "+".join(value) or "plain" if isinstance(value, tuple) else None,
)
def test_hopper_kernel(nvcc, kernel, switches):
    for seed in range(3):
        launch, check = kernel(nvcc, switches)
        launch.run(seed=seed, check_global_races=True)
        check()


@pytest.mark.parametrize(("kernel", "size"), [(gemm, (256, 256, 256)), (attention, (1, 256))])
def test_takes_under_a_second(nvcc, kernel, size):
    launch, check = kernel(nvcc, (), *size)
    start = time.process_time()
    launch.run(check_global_races=True)
    assert time.process_time() - start < 1
    check()


def test_counts_tensor_core_instructions_and_tma_sectors(nvcc):
    launch, _ = gemm(nvcc, GEMM_SWITCHES, 256, 256, 256)
    counted = sim.total(launch.run())
    assert counted.tensor_core_instructions == 256**3 // (16 * 256 * 16)
    assert counted.global_sectors == counted.fewest_global_sectors == 3 * 256 * 256 * 2 // 32
    assert counted.bank_conflicts == 0


@pytest.fixture(scope="module")
def features(nvcc):
    return sim.Module(nvcc.ptx("features"))


def test_library_maths(features):
    x = np.geomspace(1e-3, 1e30, 96)
    wide, narrow = np.zeros((4, 96)), np.zeros((4, 96), "f4")
    features.run(x, wide, narrow, entry="maths", threads=96)
    np.testing.assert_array_max_ulp(wide, np.array([np.sin(x), x**0.37, np.log(x), np.arctan(x)]), 2)
    x = x.astype("f4").astype("f8")
    expected = [np.tan(x), x ** float(np.float32(0.37)), np.log1p(x), np.cbrt(x)]
    np.testing.assert_array_max_ulp(narrow, np.array(expected, "f4"), 4)


def collatz(n):
    walk = [n]
    while walk[-1] != 1:
        walk.append(3 * walk[-1] + 1 if walk[-1] % 2 else walk[-1] // 2)
    return walk


def test_divergent_calls_meet_again(features):
    out = np.zeros(64, np.int64)
    features.run(out, entry="diverge", threads=64)
    own = [len(collatz(i + 1)) - 1 if i % 3 else max(collatz(i + 2)) for i in range(64)]
    assert out.tolist() == [own[i ^ 1] for i in range(64)]


def test_generic_pointers_reach_every_space(features):
    x, out, i = np.arange(64, dtype="i4") * 3 + 5, np.zeros(64, "i4"), np.arange(64)
    features.run(x, out, entry="spaces", threads=64)
    np.testing.assert_array_equal(out, x * (i % 8) + x[::-1] + x[0] + (i % 8) ** 2 + 100 + 32)


def test_printf(features, capsys):
    features.run(2, entry="talk", threads=2)
    assert capsys.readouterr().out == "lane   0|0.00  |10000000000|a 100%\nlane   1|0.25  |10000000000|b 100%\n"


def test_assert(features):
    with pytest.raises(ExecutionError, match=r"(?s)features.cu:\d+.*assertion failed: threadIdx.x < limit.*thread 1,"):
        features.run(1, entry="talk", threads=2)


@pytest.mark.parametrize("seed", range(3))
def test_a_lock_is_passed_around(features, seed):
    lock, count = np.zeros(1, "i4"), np.zeros(1, "i4")
    features.run(lock, count, entry="count_under_lock", grid=3, threads=40, seed=seed, check_global_races=True)
    assert (lock[0], count[0]) == (0, 120)


def test_blocks_wait_for_later_ones(features):
    values = np.array([0] * 50 + [1], "i4")
    features.run(values, entry="chain", grid=50, threads=64)
    assert values.tolist() == list(range(51, 0, -1))


def test_blocks_cannot_wait_for_more_than_the_gpu_holds(features):
    values = np.array([0] * 50 + [1], "i4")
    with pytest.raises(ExecutionError, match=r"(?s)deadlock.*change the memory.*barrier 0.*holds only 32 of"):
        features.run(values, entry="chain", grid=50, threads=64, multiprocessors=1)


def test_recursion_is_refused(features):
    with pytest.raises(ExecutionError, match="recursive"):
        features.run(np.array([5], "i4"), entry="recurse", threads=1)
