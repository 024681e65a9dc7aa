"""Tegula under Triton's name."""

import importlib
import sys

from tegula import (
    CompilationError,
    Config,
    JITFunction,
    KernelInterface,
    OutOfResources,
    autotune,
    cdiv,
    constexpr_function,
    heuristics,
    jit,
    next_power_of_2,
    reinterpret,
    set_allocator,
)
from tegula import TegulaError as TritonError
from tegula.compat.aliases import AliasFinder

__version__ = "3.6.0"

__all__ = [
    "CompilationError",
    "Config",
    "JITFunction",
    "KernelInterface",
    "OutOfResources",
    "TritonError",
    "autotune",
    "cdiv",
    "constexpr_function",
    "heuristics",
    "jit",
    "next_power_of_2",
    "reinterpret",
    "set_allocator",
]

sys.meta_path.insert(0, AliasFinder())
for _name in ("backends", "compiler", "language", "runtime", "testing", "tools"):
    importlib.import_module(f"{__name__}.{_name}")
