"""The benchmarks' kernels that are one line away from the plain ones: the plan of each, and its results.

After a change that is meant to alter plans, `python -m tests.schedule.test_cliffs` writes cliff_plans.txt anew.
"""

import ast
import functools
import linecache
import re
from pathlib import Path

import numpy as np
import pytest

import tegula
import tegula.language as tl

from .. import benchmarks
from ..kernels.arrays import bf16, blank, check, f16, i32, normal, whole, wide

kernels = benchmarks.load("cliff_kernels")
PLANS = Path(__file__).with_name("cliff_plans.txt")


def changes_of_each_kernel():
    """They are read from the workloads' text, since importing those takes PyTorch."""
    module = ast.parse(Path(kernels.__file__).with_name("cliff_workloads.py").read_text())
    [table] = [row.value for row in module.body if ast.unparse(row).startswith("CHANGES = ")]
    return {name.id: ast.literal_eval(changes) for name, changes in zip(table.keys, table.values, strict=True)}


CHANGES = changes_of_each_kernel()
ROWS = [(kernel, change, "sm_90") for kernel, changes in CHANGES.items() for change in changes]
ROWS += [("product", change, "sm_80") for change in CHANGES["product"]] + [("attention", "block-sparse", "sm_80")]


def title_of(kernel, change, gpu):
    return f"{kernel}{f'+{change}' if change else ''} on {gpu}"


def plan_of(kernel, change, gpu):
    """At the benchmark's sizes. The text of each source line stands in the place of its number."""
    halves = [tl.float16] * 4
    arguments, warps, stages = {
        "product": ((*halves, tl.int32, tl.int32, 4096, 4096, 4096, 3, change, 128, 256, 64), 8, 4),
        "attention": ((*halves, tl.int32, 4096, 0.1, 2048, change, 128, 128, 128), 8, 2),
        "rms_norm": ((*[tl.bfloat16] * 3, 4001, change, 4096), 4, 3),
    }[kernel]
    with tegula.device(f"sim:{gpu}"):
        plan = getattr(kernels, kernel).warmup(*arguments, grid=(1,), num_warps=warps, num_stages=stages).asm["plan"]
    return re.sub(r"line (\d+)", lambda at: f"`{linecache.getline(kernels.__file__, int(at[1])).strip()}`", plan)


@functools.cache
def expected_plans():
    return dict(part.split("\n", 1) for part in PLANS.read_text().split("\n== ")[1:])


@pytest.mark.parametrize(("kernel", "change", "gpu"), ROWS)
def test_each_has_its_plan(kernel, change, gpu):
    assert plan_of(kernel, change, gpu) == expected_plans()[title_of(kernel, change, gpu)]


@pytest.fixture(params=["cpu", "sim", "sim:sm_80"])
def executor(request, monkeypatch):
    monkeypatch.setenv("TEGULA_SIM_MULTIPROCESSORS", "2")  # so that persistent blocks loop
    with tegula.device(request.param):
        yield


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("change", CHANGES["product"])
def test_the_products(change):
    m, n, k, rounds = 112, 144, 304, 3  # ten steps, of which the last is short
    flags, taken = {
        "if": ([0, 1, 1, 0, 0, 0, 1, 0, 1, 1], [1, 2, 6, 8, 9]),
        "continue": ([1, 0, 0, 1, 1, 1, 1, 0, 1, 0], [0, 3, 4, 5, 6, 8]),
        "while": ([2, 1, 1, 3, 1, 1, 1, 2, 1, 4], [0, 2, 3, 6, 7, 9]),
        "break": ([1, 1, 1, 1, 1, 0, 1, 1, 0, 1], range(5)),
    }.get(change, ([0] * 10, range(10)))
    a, b, out, second = whole((m, k), f16, -2, 2), whole((k, n), f16, -2, 2), whole((m, n), f16), blank((m, n), f16)
    want = (wide(a) * np.isin(np.arange(k) // 32, taken)) @ wide(b) + (wide(out) if change == "accumulate" else 0)
    counts = np.zeros(6, i32)
    compiled = kernels.product[(6,)](a, b, out, second, i32(flags), counts, m, n, k, rounds, change, 64, 64, 32)

    check(out, want)
    check(second, np.maximum(want, 0) if change == "second-output" else blank((m, n), f16))
    checksum = functools.reduce(lambda total, step: total * 3 + int(step), np.repeat(range(10), rounds), 0)
    check(counts, np.full(6, {"atomic": 10, "inner-loop": checksum}.get(change, 0)).astype(i32))
    assert "not pipelined" not in " ".join(compiled.metadata.notes)


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("change", CHANGES["attention"])
def test_the_attentions(change):
    heads, length, size, window = 2, 256, 64, 64
    q, k, v = (normal((heads, length, size), f16) for _ in range(3))
    out, flags = blank(q.shape, f16), i32([[0, 0, 0, 1], [1, 0, 1, 0], [1, 1, 1, 1], [0, 1, 1, 0]])
    grid = (heads, 4) if change == "causal-on-axis-1" else (4, heads)
    kernels.attention[grid](q, k, v, out, flags, length, 0.125, window, change, size, 64, 64)

    distance = np.subtract.outer(np.arange(length), np.arange(length))
    visible = {
        "causal": distance >= 0,
        "causal-on-axis-1": distance >= 0,
        "window": (distance >= 0) & (distance <= window),
        "block-sparse": np.kron(flags, np.ones((64, 64))),
    }.get(change, 1)
    weights = np.exp(wide(q) @ wide(k).swapaxes(1, 2) * 0.125) * visible
    check(out, weights / weights.sum(2, keepdims=True) @ wide(v), 2e-3)


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("change", CHANGES["rms_norm"])
def test_the_norms(change):
    x, weight, out = normal((9, 4001), bf16), normal(4001, bf16), blank((9, 4001), bf16)
    kernels.rms_norm[(9,)](x, weight, out, 4001, change, 4096)
    want = wide(x) / np.sqrt((wide(x) ** 2).mean(1, keepdims=True) + 1e-6)
    check(out, want * (wide(weight) if change else 1), 5e-3)


if __name__ == "__main__":
    parts = [f"\n== {title_of(*row)}\n{plan_of(*row)}" for row in ROWS]
    PLANS.write_text("Written by `python -m tests.schedule.test_cliffs`.\n" + "".join(parts))
