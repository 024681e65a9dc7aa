"""`tegula compile`, `opt`, `cache` and `doctor`."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.errors import LaunchError
from tegula.runtime.signatures import specialize
from tests.runtime.mock import mock_driver
from tests.tools.commands import ROOT, needs_ptxas, tegula_command

KERNELS = """
import triton, triton.language as tl

@triton.autotune([triton.Config({"BLOCK": 64})], key=[])
@triton.jit
def scale(X, n, factor, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(X + i, tl.load(X + i, i < n) * factor, i < n)

if __name__ == "__main__":
    raise SystemExit("compiling does not run the script")
"""

IR = """func @f(%out: *i32, %x: i32) {
  %zero = const 0 : i32
  %y = add %x, %zero
  store %out, %y
  yield
}
"""


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernels.py").write_text(KERNELS)
    return tmp_path / "kernels.py"


@needs_ptxas
def test_compile_writes_every_stage_with_its_python_lines(kernels, tmp_path):
    signature = "*fp32:16, i32, fp32, BLOCK=512, num_warps=2"
    tegula_command("compile", f"{kernels}:scale", "-s", signature, "--target", "sm_80", "-o", tmp_path / "out")
    files = {path.suffix: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    assert set(files) == {".tile", ".plan", ".sched", ".ptx", ".cubin", ".json"}
    assert files[".plan"].startswith(b"tegula plan 1\nwarps: 2 compute\n")
    assert b"tile<512 x f32" in files[".tile"] and b".target sm_80" in files[".ptx"] and b".loc 1 8 " in files[".ptx"]
    assert b".debug_line" in files[".cubin"] and b"kernels.py" in files[".cubin"]
    record = json.loads(files[".json"])
    assert record["format"] == 1 and record["plan"]["threads"] == 64 and "registers" in record["report"]


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("kernels.py:scal", "has no kernel scal\nhelp: its kernels are scale"),
        ("lost.py:f", "lost.py is no Python file"),
    ],
)
def test_compile_names_what_it_cannot_find(kernels, place, message):
    assert message in tegula_command("compile", place, "-s", "", status=1, cwd=kernels.parent)


@tegula.jit
def mixed(X, n, step, pair, factor, Bias=None, DTYPE: tl.constexpr = tl.float32, SHAPE: tl.constexpr = (16,)):
    tl.store(X + n * step + pair[0], tl.sum(tl.full(SHAPE, factor, DTYPE)) + pair[1])


def test_a_signature_gives_the_code_that_a_launch_gets():
    launched = mixed.warmup(
        np.dtype("f4"), 32, 1, (8, 2.0), 1.0, DTYPE=tl.float16, SHAPE=(4, 8), grid=(1,), num_warps=2
    )
    signature = "*fp32:16, i32:16, i32:1, num_warps=2, (i32:8, fp32), factor=fp32, DTYPE=tl.float16, SHAPE=(4, 8)"
    assert specialize(mixed, signature, "sm_90").record()["key"] == launched.hash


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        ("*fp32, i32", "lacks step"),
        ("*fp33", "no type named 'fp33', as given for X"),
        ("*fp32:12", "X cannot have `:12`"),
        ("fp32:16", "X is a float"),
        ("float", "lacks n"),
        ("pointer", "`pointer`, given for X, is neither a type nor a constant"),
        ("BLOCK=4", "BLOCK is neither a parameter of mixed nor an option"),
        ("n=i32, n=i64", "gives a name twice"),
        ("1, 2, 3, 4, 5, 6, 7, 8, 9", "too many items"),
        ("*fp32, i32, i32, (i32, i32), fp32, DTYPE=fp16", "takes a value, not the type fp16"),
        ("*fp32, i32, i32, (i32, i32), fp32, num_warps=3", "power of two"),
    ],
)
def test_a_bad_signature_names_its_fault(signature, message):
    with pytest.raises(LaunchError, match=message):
        specialize(mixed, signature, "sm_90")


def test_a_signature_takes_long_names_and_keeps_to_annotations():
    @tegula.jit
    def fill(X, n: tl.int64):
        tl.store(X + n, 0)

    short, long = (specialize(fill, text, "sm_90") for text in ("*bf16, i64:16", "*bfloat16, int64:16"))
    assert short.arguments == long.arguments
    with pytest.raises(LaunchError, match="n is annotated as i64, so it cannot be i32"):
        specialize(fill, "*bf16, i32", "sm_90")


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("train.py", "profile --trace train.py --steps 20"),
        ("train.py", "explain kernels.py --html train.py"),
        ("scale.c", "compile kernels.py -s *fp32,i32,fp32,64 --export"),
        ("scale.json", "compile kernels.py -s *fp32,i32,fp32,64"),
        ("times.json", "tune --refit times.json -o times.json"),
    ],
)
def test_no_command_writes_over_a_file_of_the_users(kernels, name, command):
    (kernels.parent / name).write_text("mine")
    assert f"{name} exists, and this" in tegula_command(*command.split(), status=1, cwd=kernels.parent)
    assert (kernels.parent / name).read_text() == "mine"


@needs_ptxas
@pytest.mark.parametrize(
    "command",
    [
        "profile --trace out -c pass",
        "explain kernels.py -s *fp32,i32,fp32,64 --html out",
        "compile kernels.py -s *fp32,i32,fp32,64 --export",
    ],
)
def test_a_command_replaces_its_own_output(kernels, command):
    assert tegula_command(*command.split(), cwd=kernels.parent) == tegula_command(*command.split(), cwd=kernels.parent)


def test_run_finds_a_program_on_the_path():
    assert "tegula" in tegula_command("run", "env", sys.executable, "-c", "import triton; print(triton.jit.__module__)")


def test_opt_runs_the_named_passes_and_no_others():
    assert "add" in tegula_command("opt", "-p", "merge-common", stdin=IR)
    assert "store %out, %x\n" in tegula_command("opt", "-p", "simplify", stdin=IR)
    assert "there is no pass 'simplfy'\nhelp: the passes are expand-descriptors" in tegula_command(
        "opt", "-p", "simplfy", stdin=IR, status=1
    )
    assert "<stdin>:4:" in tegula_command("opt", stdin=IR.replace("store %out, %y", "store %y, %out"), status=1)


def test_opt_runs_the_gpus_passes_with_those_that_they_need(tmp_path):
    signature = "*fp16:16, *fp16:16, *fp16:16, i32:16, i32:16, i32:16, 128, 128, 64"
    tegula_command("compile", f"{ROOT}/examples/demo.py:matmul", "-s", signature, "-o", tmp_path)
    text = tegula_command("opt", tmp_path / "matmul.tile", "-p", "assign-layouts,load-by-tma")
    assert "copy_in" in text and "lanes [" in text and "copy_out" not in text and "dot_wait" not in text


def test_cache_lists_shows_and_prunes(kernels, tmp_path):
    for block in (64, 128):
        tegula_command("compile", kernels, "-s", f"*fp32, i32, fp32, {block}", "-o", tmp_path / "out")
    newer, older = (line.split()[0] for line in tegula_command("cache").splitlines()[1:3])
    assert "tile<64 x" in tegula_command("cache", "show", older, "tile")
    assert "tile<128 x" in tegula_command("cache", "show", "scale", "tile")
    assert "sm_90" in tegula_command("cache", "show", newer)

    os.utime(next((tmp_path / "cache").glob(f"{older}*")), (0, 0))
    assert tegula_command("cache", "prune", "--days", 30).startswith("removed 1 entry")
    assert "no entry's name starts with" in tegula_command("cache", "show", older, status=1)
    assert "kept 0 entries" in tegula_command("cache", "prune", "--size", 0)


def test_doctor_says_what_it_finds():
    said = tegula_command("doctor", cuda_driver="/no/libcuda.so", nvrtc_path="/no/libnvrtc.so")
    assert "missing driver" in said and "help: install NVIDIA's driver" in said and "nvidia-cuda-nvrtc" in said
    assert "ok      cpu" in said and "ok      sim" in said


def test_doctor_fails_on_a_gpu_that_computes_nothing():
    environment = {**os.environ, "TEGULA_CUDA_DRIVER": str(mock_driver())}
    done = subprocess.run([sys.executable, "-m", "tegula", "doctor"], env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and "Mock GPU 1, sm_90" in done.stdout
    assert "failed  cuda:0     gives a wrong result" in done.stdout


def test_importing_brings_nothing_heavy():
    script = """
import sys, tegula
heavy = {"torch", "numpy", "ast", "inspect", "subprocess", "json", "argparse"} & set(sys.modules)
assert not heavy and "libcuda" not in open("/proc/self/maps").read(), heavy
"""
    environment = {**os.environ, "PYTHONPATH": os.path.dirname(tegula.__path__[0])}
    subprocess.run([sys.executable, "-Sc", script], env=environment, check=True)
