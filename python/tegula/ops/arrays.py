"""What the operations need of NumPy's arrays and PyTorch's tensors alike. Neither library is imported here."""

import functools
import math
import os
import sys
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from tegula import _core
from tegula.errors import LaunchError

Array = Any

HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32")

_OPTIONAL = ("weight", "bias", "scale_a", "scale_b")


class Gpu(NamedTuple):
    """On `cpu` and `sim`, the one that they stand for."""

    capability: int
    multiprocessors: int
    shared_bytes: int


class Layout(NamedTuple):
    """All of an array that a choice of kernels depends on. It passes for the array where arguments are checked."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    dtype: Any
    is_aligned: bool  # to 16 bytes

    @property
    def ndim(self) -> int:
        return len(self.shape)


def cdiv(x: int, y: int) -> int:
    """For the host alone, and so faster than `tegula.cdiv`."""
    return -(-x // y)


def is_tensor(x: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def is_numpy(x: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(x, numpy.ndarray)


def require(condition: Any, message: str, *values: Any) -> None:
    """The message is only formatted where it is needed."""
    if not condition:
        raise LaunchError(message.format(*(tuple(x) if isinstance(x, tuple) else x for x in values)))


def are_tensors(operation: str, **arrays: Array) -> bool:
    """Whether PyTorch's rather than NumPy's. All must be one or the other, on one device."""
    (leader, first), *others = arrays.items()
    tensors = is_tensor(first)
    if not tensors and not is_numpy(first):
        raise LaunchError(
            f"{operation} takes NumPy arrays or PyTorch tensors, but {leader} is a {type(first).__name__}"
        )
    for name, x in others:
        if x is None and name in _OPTIONAL:
            continue
        if not (is_tensor(x) if tensors else is_numpy(x)):
            kinds = f"{leader} is a {type(first).__name__} and {name} a {type(x).__name__}"
            raise LaunchError(f"{operation} needs arrays of one kind, but {kinds}")
        if tensors and x.device != first.device:
            places = f"{leader} is on {first.device} and {name} on {x.device}"
            raise LaunchError(f"{operation} needs tensors on one device, but {places}")
    return tensors


def name_of(dtype: Any) -> str:
    """As NumPy, ml_dtypes and PyTorch all spell it, given that, or a dtype of any of them."""
    return dtype.__name__ if isinstance(dtype, type) else str(dtype).rpartition(".")[2]


def dtype_of(x: Array) -> str:
    return str(x.dtype).rpartition(".")[2]


def require_dtype(operation: str, name: str, x: Array, allowed: Collection[str]) -> None:
    if x is not None and dtype_of(x) not in allowed:
        raise LaunchError(f"{operation} takes {name} of {', '.join(allowed)}, not of {dtype_of(x)}")


def empty(like: Array, shape: Sequence[int], dtype: str) -> Array:
    if is_tensor(like):
        return like.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype))
    if dtype == "bfloat16":
        import ml_dtypes  # noqa: F401  # teaches NumPy the name
    return sys.modules["numpy"].empty(shape, dtype)


def broadcast(x: Array, shape: Sequence[int]) -> Array:
    return x.expand(shape) if is_tensor(x) else sys.modules["numpy"].broadcast_to(x, shape)


def contiguous(x: Array) -> Array:
    return x.contiguous() if is_tensor(x) else sys.modules["numpy"].ascontiguousarray(x)


def strides_of(x: Array) -> tuple[int, ...]:
    """In elements."""
    if not is_numpy(x):
        return x.stride()  # type: ignore[no-any-return]
    require(x.flags.aligned and not any(s % x.itemsize for s in x.strides), "an array's elements are not aligned")
    return tuple(stride // x.itemsize for stride in x.strides)


def layout_of(x: Array) -> Layout:
    if is_numpy(x):
        return Layout(x.shape, strides_of(x), x.dtype, x.ctypes.data % 16 == 0)
    return Layout(x.shape, x.stride(), x.dtype, x.data_ptr() % 16 == 0)


def with_unit_stride(x: Array) -> Array:
    """The array itself if its last axis is contiguous, or else a copy."""
    return x if x.shape[-1] == 1 or strides_of(x)[-1] == 1 else contiguous(x)


def as_rows(x: Array) -> tuple[Array, int]:
    """The last axis of an array as a matrix's rows, and their stride."""
    matrix = with_unit_stride(x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1]))
    return matrix, strides_of(matrix)[0]


def device_of(x: Array) -> str:
    """Where a kernel that takes it runs."""
    if is_tensor(x) and x.is_cuda:
        return f"cuda:{x.get_device()}"
    return os.environ.get("TEGULA_DEVICE") or "cpu"


@functools.cache
def gpu_of(device: str) -> Gpu:
    return Gpu(*_core.properties_of(device))
