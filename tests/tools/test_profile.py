"""`tegula profile`, and its count of a launch's work."""

import json
import re
import runpy

import pytest

import tegula
import tegula.language as tl
from tegula import _core
from tegula.runtime.signatures import specialize
from tests.runtime.mock import mock_driver
from tests.tools.commands import ROOT, tegula_command

DEMO = runpy.run_path(str(ROOT / "examples/demo.py"))

SCRIPT = """
import array, ctypes, os, subprocess, sys
import triton, triton.language as tl

@triton.jit
def double(X, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(X + i, tl.load(X + i, i < n) * 2.0, i < n)

x = array.array("f", bytes(4 * 2**20))
for _ in range(3):
    double[(1024,)](x, len(x), 1024)
if sys.argv[1:] == ["--with-child"]:
    subprocess.run([sys.executable, __file__], check=True)
    sys.exit(3)
if driver := os.environ.get("TEGULA_CUDA_DRIVER"):
    ctypes.c_int.in_dll(ctypes.CDLL(driver), "mock_is_capturing").value = 1
    double[(1024,)](x, len(x), 1024)
"""


def work_of(kernel, signature, grid, *arguments):
    counter = _core.WorkCounter.of(specialize(kernel, signature, "sm_90").record()["tile"])
    return counter and counter.count(grid, arguments, 10)


def test_a_product_moves_each_matrix_once():
    m, n, k = 200, 300, 96
    moved, operations = work_of(
        DEMO["matmul"], "*fp16, *fp16, *fp32, i32, i32, i32, 64, 64, 32", (4, 5, 1), 0, 0, 0, m, n, k
    )
    assert moved == 2 * m * k + 2 * k * n + 4 * m * n and operations["f16"] == 2 * 256 * 320 * k


def test_a_sample_of_uneven_programs_comes_close():
    heads, length, signature = 24, 2048, "*fp16, *fp16, *fp16, *fp16, i32, fp32, 16, 32"
    moved, operations = work_of(DEMO["attention"], signature, (length // 32, heads, 1), 0, 0, 0, 0, length, 0)
    assert moved == pytest.approx(4 * heads * length * 16 * 2, rel=0.01)
    assert operations["f16"] == pytest.approx(heads * 2 * length * (length + 32) * 16, rel=0.03)


@tegula.jit
def gather(X, Indices, Out, LOOPS: tl.constexpr):
    i = tl.arange(0, 64)
    indices = tl.load(Indices + i)
    for _ in range(tl.max(indices) if LOOPS else 1):
        tl.store(Out + i, tl.load(X + indices, indices >= 0))


def test_data_may_choose_addresses_but_not_trips():
    assert work_of(gather, "*fp64, *i32, *fp64, False", (1, 1, 1), 0, 0, 0) == (64 * (4 + 8 + 8), {})
    assert work_of(gather, "*fp64, *i32, *fp64, True", (1, 1, 1), 0, 0, 0) is None


def cells_of(table, kernel):
    header, *rows = (re.split(r"  +", line) for line in table.splitlines())
    [row] = [row for row in rows if row[0] == kernel]
    return row, dict(zip(header, row))


def test_a_gpus_launches_against_its_limits(tmp_path):
    """Each takes 250 us on the mock, whose memory moves 3 TB/s."""
    (tmp_path / "script.py").write_text(SCRIPT)
    words = ["--trace", tmp_path / "trace.json", tmp_path / "script.py"]
    table = tegula_command("profile", *words, device="cuda", cuda_driver=mock_driver())
    row, named = cells_of(table, "double")
    assert row[1:9] == ["cuda:0", "4", "750 us", "100%", "250 us", "33.6 GB/s", "1%", "4.19 GFLOP/s"]
    assert named["compiling"].endswith("s") and "peaks of 3 TB/s and 1.08 PFLOP/s" in table and "not seen: 1" in table

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    launches = [event for event in events if event["name"] == "double"]
    assert [event["ts"] - launches[0]["ts"] for event in launches] == pytest.approx([0, 250, 500])
    assert all(event["dur"] == 250 and event["args"]["bytes"] == 2**23 for event in launches)
    assert any(event["name"] == "compile double" for event in events)


def test_child_processes_count_and_the_status_passes_through(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    tegula_command("profile", f"--trace={tmp_path}/trace.json", tmp_path / "script.py", "--with-child", status=3)
    launches = [
        each for each in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if each["cat"] == "launch"
    ]
    assert len(launches) == 6 and len({each["pid"] for each in launches}) == 2


def test_trials_count_as_tuning(tmp_path):
    configs = "[triton.Config({'BLOCK': 1024}, num_warps=w) for w in (2, 4)]"
    tuned = f"@triton.autotune({configs}, [], warmup=1, rep=1)\n@triton.jit"
    (tmp_path / "script.py").write_text(SCRIPT.replace("@triton.jit", tuned).replace("len(x), 1024)", "4096)"))
    _, named = cells_of(tegula_command("profile", tmp_path / "script.py"), "double")
    assert named["launches"] == "3" and named["tuning"].endswith("s")
