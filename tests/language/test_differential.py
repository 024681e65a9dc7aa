"""A sample of benchmarks/differential.py, with Triton's PTX on the simulator."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks/differential.py"


def differential(*arguments):
    return subprocess.run([sys.executable, "-B", SCRIPT, *arguments], capture_output=True, text=True, check=False)


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")
def test_operators_agree_with_triton_and_one_wrong_bit_shows(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    saved = tmp_path / "run.npz"
    done = differential("--device", "sim", "--only", r"^(x . y|-u) \[(int8|bfloat16)\]", "--save", saved)
    assert done.returncode == 0 and "negating +0 gives -0" in done.stdout, done.stdout + done.stderr

    arrays = dict(np.load(saved))
    arrays["tegula"][0] ^= 1
    np.savez(saved, **arrays)
    done = differential("--load", saved)
    assert done.returncode == 1 and "x + y [int8] of 0, 0 gives 1, Triton 0; 1 such" in done.stdout
