import importlib

from tegula.errors import OutOfResources
from tegula.runtime.autotuner import Autotuner, Config, Heuristics, autotune, heuristics
from tegula.runtime.jit import JITFunction, KernelInterface

__all__ = [
    "Autotuner",
    "Config",
    "Heuristics",
    "JITFunction",
    "KernelInterface",
    "OutOfResources",
    "autotune",
    "heuristics",
]

for _name in ("autotuner", "errors", "jit"):
    importlib.import_module(f"{__name__}.{_name}")
