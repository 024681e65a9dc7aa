import importlib

from tegula.errors import OutOfResources
from tegula.runtime.autotuner import Autotuner, Config, Heuristics, autotune, heuristics
from tegula.runtime.jit import JITFunction, KernelInterface

from .driver import driver

__all__ = [
    "Autotuner",
    "Config",
    "Heuristics",
    "JITFunction",
    "KernelInterface",
    "OutOfResources",
    "autotune",
    "driver",
    "heuristics",
]

for _name in ("autotuner", "cache", "errors", "jit"):
    importlib.import_module(f"{__name__}.{_name}")
