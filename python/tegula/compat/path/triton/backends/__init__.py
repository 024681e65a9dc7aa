from typing import NamedTuple

from tegula.compat.backend import Backend as BaseBackend
from tegula.compat.driver import CpuDriver, CudaDriver, DriverBase

from . import compiler

__all__ = ["Backend", "BaseBackend", "DriverBase", "backends", "compiler"]


class Backend(NamedTuple):
    compiler: type
    driver: type


# Those that `torch.compile` can compile for.
backends = {"nvidia": Backend(BaseBackend, CudaDriver), "cpu": Backend(BaseBackend, CpuDriver)}
