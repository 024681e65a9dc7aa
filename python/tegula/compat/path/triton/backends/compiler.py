from tegula.compat.backend import Backend as BaseBackend
from tegula.language.target_info import Target as GPUTarget

__all__ = ["BaseBackend", "GPUTarget"]
