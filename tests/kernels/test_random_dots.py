"""Random kernels of loops and dots must give on a GPU, real or simulated, exactly what they give on `cpu`.

MORE_CASES=10 in the environment takes ten times as many, and FIRST_SEED=1000 takes others.
"""

import os
import runpy

import numpy as np
import pytest

import tegula

from .arrays import check
from .generator.kernels import random_module

FIRST = int(os.environ.get("FIRST_SEED", "0"))
COUNT = 100 * int(os.environ.get("MORE_CASES", "1"))

IMPORTS = """\
import tegula
import tegula.language as tl
from tegula.tools.tensor_descriptor import TensorDescriptor
from tests.kernels.arrays import bf16, f8e4, f8e5, f16, f32, f64, i8, i16, i32, i64


"""


def run(launch, seed):
    """All of the launch's arrays, afterwards."""
    rng, arrays = np.random.default_rng(seed), []

    def new(size, dtype, low, high):
        arrays.append(rng.integers(low, high, size, np.int32, endpoint=True).astype(dtype))
        return arrays[-1]

    launch(new)
    return arrays


@pytest.mark.devices("sim", "cuda")
@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_random_kernel(seed, tmp_path, monkeypatch):
    text, path = IMPORTS + random_module(seed), tmp_path / "random_kernel.py"
    print(f"# seed {seed}, also as TEGULA_SIM_SEED\n{text}")  # shown if the test fails
    path.write_text(text)
    launch = runpy.run_path(str(path))["launch"]
    with tegula.device("cpu"):
        wanted = run(launch, seed)
    monkeypatch.setenv("TEGULA_SIM_SEED", str(seed))
    for index, (got, want) in enumerate(zip(run(launch, seed), wanted)):
        check(got, want, what=f"array {index}")
