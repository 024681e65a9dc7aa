from tegula.compat.ahead import compile
from tegula.compat.backend import Backend as make_backend
from tegula.compat.source import ASTSource
from tegula.runtime.compiled import CompiledKernel

__all__ = ["ASTSource", "CompiledKernel", "compile", "make_backend"]
