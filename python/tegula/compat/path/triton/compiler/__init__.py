from tegula.errors import CompilationError
from tegula.runtime.compiled import CompiledKernel

from . import errors

__all__ = ["CompilationError", "CompiledKernel", "errors"]
