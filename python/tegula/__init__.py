"""Tegula: a language and compiler for GPU kernels."""

from .errors import CompilationError, OutOfResources, TegulaError

__version__ = "0.1.0"

__all__ = ["CompilationError", "OutOfResources", "TegulaError"]
