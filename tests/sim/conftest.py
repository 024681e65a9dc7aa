"""Other compilers, whose PTX shows that the simulator is right whatever our own emitter does."""

import importlib.util
import shutil

import pytest

from tests.sim.compilers import Nvcc, Triton


@pytest.fixture(scope="session")
def triton(tmp_path_factory):
    if not importlib.util.find_spec("triton"):
        pytest.skip("needs Triton")
    with Triton(tmp_path_factory.mktemp("triton")) as compiler:
        yield compiler


@pytest.fixture(scope="session")
def nvcc(tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    return Nvcc(tmp_path_factory.mktemp("nvcc"))
