import ctypes
import os

from tegula.compat.driver import CudaDriver

__all__ = ["CudaDriver", "libcuda_dirs"]


def libcuda_dirs() -> list[str]:
    """The folder from which the loader takes the CUDA driver."""
    ctypes.CDLL("libcuda.so.1")
    with open("/proc/self/maps") as maps:
        return sorted({os.path.dirname(line.split(maxsplit=5)[5]) for line in maps if "/libcuda.so" in line})
