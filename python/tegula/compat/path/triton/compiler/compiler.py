from tegula.runtime.compiled import CompiledKernel

__all__ = ["CompiledKernel"]
