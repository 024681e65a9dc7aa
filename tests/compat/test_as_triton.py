"""Runs the other files here under `tegula run`. They share one process, since PyTorch takes long to import."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def run_as_triton(tmp_path, *files):
    caches = dict.fromkeys(["TEGULA_CACHE_DIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"], str(tmp_path))
    done = subprocess.run(
        [sys.executable, "-m", "tegula", "run", "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", *files],
        env={**os.environ, **caches, "TORCHINDUCTOR_COMPILE_THREADS": "1", "OMP_NUM_THREADS": "1"},
        cwd=HERE,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_host_api(tmp_path):
    run_as_triton(tmp_path, "with_host_api.py")


@pytest.mark.nvrtc
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
def test_torch_compile_and_liger(tmp_path):
    run_as_triton(tmp_path, "with_torch.py")
