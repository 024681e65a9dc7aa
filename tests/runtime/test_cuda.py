"""Runs `with_mock_driver.py` in a process of its own, since a process opens only one driver."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def cuda_headers():
    nvcc = shutil.which("nvcc")
    toolkits = [Path(nvcc).resolve().parent.parent] if nvcc else []
    toolkits += [Path(entry, "nvidia", part) for entry in sys.path for part in ("cu13", "cuda_runtime")]
    return next((toolkit / "include" for toolkit in toolkits if (toolkit / "include/cuda.h").exists()), None)


def test_the_cuda_path_against_a_mock_driver(tmp_path):
    headers = cuda_headers()
    if headers is None:
        pytest.skip("needs the cuda.h of nvcc or PyTorch")
    library = tmp_path / "libmock.so"
    compiler = os.environ.get("CXX", "c++")
    subprocess.run(
        [compiler, "-std=c++20", "-shared", "-fPIC", "-isystem", headers, HERE / "mock_driver.cpp", "-o", library],
        check=True,
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", HERE / "with_mock_driver.py"],
        env={**os.environ, "TEGULA_CUDA_DRIVER": str(library), "TEGULA_CACHE_DIR": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
