"""autotune, heuristics and do_bench."""

import time

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula import Config
from tegula.errors import CompileTimeAssertionFailure, LaunchError


@tegula.jit
def double_and_total(X, Total, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK <= 64)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + i, i < n, 0.0)
    tl.store(X + i, 2 * x, i < n)
    tl.atomic_add(Total, tl.sum(x, 0))


def tuned(blocks, timed, **keywords):
    """Timed by a stand-in, under which 32 is the fastest block."""
    latest = {}

    def timer(launch, quantiles):
        launch()
        launch()
        timed.append(latest["BLOCK"])
        return [abs(latest["BLOCK"] - 32)] * len(quantiles)

    configs = [Config({"BLOCK": block}, pre_hook=latest.update) for block in blocks]
    actions = {"reset_to_zero": ["Total"], "restore_value": ["X"], "do_bench": timer}
    return tegula.autotune(configs, ["n"], **actions, **keywords)(double_and_total)


def check(kernel, n, dtype=np.float32, **keywords):
    x, total = np.arange(n, dtype=dtype), np.zeros(1, np.float32)
    kernel[lambda meta: (tegula.cdiv(n, meta["BLOCK"]),)](x, Total=total, n=n, **keywords)
    assert x.tolist() == list(range(0, 2 * n, 2)) and total[0] == n * (n - 1) / 2


def test_the_fastest_wins_once_for_each_key_and_trials_leave_no_trace():
    timed = []
    kernel = tuned([128, 16, 32, 64], timed)
    for n, dtype, rounds in [(50, np.float32, 1), (50, np.float32, 1), (70, np.float32, 2), (50, np.float64, 3)]:
        check(kernel, n, dtype)
        assert timed == [16, 32, 64] * rounds and kernel.best_config.kwargs == {"BLOCK": 32}


def test_pruning():
    timed = []
    pruning = {
        "early_config_prune": lambda configs, positional, **keywords: configs[1:] if keywords["n"] == 50 else [],
        "perf_model": lambda BLOCK, **others: BLOCK,
        "top_k": 0.5,
    }
    check(tuned([4, 64, 16, 8], timed, prune_configs_by=pruning), 50)
    assert timed == [8, 16]


def test_errors_of_tuning():
    with pytest.raises(CompileTimeAssertionFailure):
        check(tuned([128, 256], []), 50)
    with pytest.raises(LaunchError, match="num_warps is set by the launch"):
        check(tuned([16, 32], []), 50, num_warps=2)


def test_the_real_timer_and_warmup():
    configs = [Config({"BLOCK": block}, num_warps=1) for block in (16, 64)]
    kernel = tegula.autotune(configs, [], reset_to_zero=["Total"], restore_value=["X"], warmup=1, rep=2)(
        double_and_total
    )
    check(kernel, 100)
    assert len(set(kernel.warmup(tl.float32, tl.float32, 100, grid=(1,)))) == 2


def test_heuristics_see_earlier_results_and_the_configuration():
    @tegula.autotune([Config({"A": 3})], [])
    @tegula.heuristics({"B": lambda args: args["A"] * args["n"], "C": lambda args: args["B"] + 1})
    @tegula.jit
    def derived(Out, n, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr):
        tl.store(Out, C)

    out = np.zeros(1, np.int32)
    derived[(1,)](out, 5)
    assert out[0] == 16


def test_do_bench_counts_milliseconds():
    times = tegula.testing.do_bench(lambda: time.sleep(0.002), warmup=0, rep=20, return_mode="all")
    assert min(times) >= 2 and 1 <= len(times) <= 10
    median, low, high = tegula.testing.do_bench(lambda: time.sleep(0.001), 0, 10, quantiles=(0.5, 0.2, 0.8))
    assert 1 <= low <= median <= high
