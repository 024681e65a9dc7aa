from tegula.compat.specialize import mangle_type, native_specialize_impl
from tegula.frontend.function import ConstexprFunction, constexpr_function
from tegula.runtime.arrays import Placeholder as MockTensor
from tegula.runtime.arrays import Reinterpreted as TensorWrapper
from tegula.runtime.arrays import reinterpret
from tegula.runtime.jit import JITFunction, KernelInterface, KernelParam, jit

__all__ = [
    "ConstexprFunction",
    "JITFunction",
    "KernelInterface",
    "KernelParam",
    "MockTensor",
    "TensorWrapper",
    "constexpr_function",
    "jit",
    "mangle_type",
    "native_specialize_impl",
    "reinterpret",
]
