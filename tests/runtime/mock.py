"""Builds `mock_driver.cpp`, once for a run of the tests."""

import atexit
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest


def cuda_headers():
    nvcc = shutil.which("nvcc")
    toolkits = [Path(nvcc).resolve().parent.parent] if nvcc else []
    toolkits += [Path(entry, "nvidia", part) for entry in sys.path for part in ("cu13", "cuda_runtime")]
    found = next((toolkit / "include" for toolkit in toolkits if (toolkit / "include/cuda.h").exists()), None)
    return found or pytest.skip("needs the cuda.h of nvcc or PyTorch")


@functools.cache
def mock_driver():
    library, source = Path(tempfile.mkdtemp(), "libmock.so"), Path(__file__).with_name("mock_driver.cpp")
    atexit.register(shutil.rmtree, library.parent)
    compiler = os.environ.get("CXX", "c++")
    subprocess.run(
        [compiler, "-std=c++20", "-shared", "-fPIC", "-isystem", cuda_headers(), source, "-o", library], check=True
    )
    return library


def run_with_mock_driver(tests, tmp_path):
    """In a process of their own, since a process opens only one driver."""
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", tests],
        env={**os.environ, "TEGULA_CUDA_DRIVER": str(mock_driver()), "TEGULA_CACHE_DIR": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
