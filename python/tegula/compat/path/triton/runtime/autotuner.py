from tegula.errors import AutotunerError, OutOfResources, PTXASError
from tegula.runtime.autotuner import Autotuner, Config, Heuristics, autotune, heuristics

__all__ = [
    "Autotuner",
    "AutotunerError",
    "Config",
    "Heuristics",
    "OutOfResources",
    "PTXASError",
    "autotune",
    "heuristics",
]
