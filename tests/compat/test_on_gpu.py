"""The parts of the host API that only PyTorch on a GPU can show."""

import pytest

import tegula
import tegula.language as tl
from tegula.errors import ExecutionError

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def shift(X, Out, n):
    i = tl.arange(0, 64)
    tl.store(Out + i, tl.load(X + i, i < n) + 1, i < n)


def test_interpreting_runs_on_copies_that_overlap_and_checks_bounds(torch, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    kernel, x = tegula.jit(shift), torch.zeros(40, device="cuda")
    assert kernel[(1,)](x, x[20:], 20).device == "cpu" and x.tolist() == [0] * 20 + [1] * 20
    with pytest.raises(ExecutionError):
        kernel[(1,)](x, x[20:], 21)


def test_timing_by_graphs_replays_the_launch(torch):
    kernel, x = tegula.jit(shift), torch.zeros(64, device="cuda")
    assert 0 < tegula.testing.do_bench_cudagraph(lambda: kernel[(1,)](x, x, 64), rep=1) < 1 and x[0] > 10


def test_peak_rates_are_those_of_some_gpu(torch):
    clock = 1e3 * tegula.testing.nvsmi(["clocks.max.sm"])[0]
    tensor, simd = tegula.testing.get_max_tensorcore_tflops, tegula.testing.get_max_simd_tflops
    assert 100 < tegula.testing.get_dram_gbps() < 20000
    assert 1 < simd(torch.float32, clock) < tensor(torch.float16, clock) < 5000
