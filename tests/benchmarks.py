"""Loads the benchmarks' kernels, which import Triton, with Tegula in its place."""

import functools
import importlib.util
import sys
from pathlib import Path

import pytest

import tegula
import tegula.language as tl


@functools.cache
def load(name):
    spec = importlib.util.spec_from_file_location(name, Path(__file__).parents[1] / f"benchmarks/{name}.py")
    module = importlib.util.module_from_spec(spec)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "triton", tegula)
        patch.setitem(sys.modules, "triton.language", tl)
        spec.loader.exec_module(module)
    return module
