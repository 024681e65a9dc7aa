from tegula.errors import CompilationError

from . import errors
from .compiler import CompiledKernel

__all__ = ["CompilationError", "CompiledKernel", "errors"]
