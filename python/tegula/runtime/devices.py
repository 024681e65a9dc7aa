"""Choosing where kernels run."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

from tegula import _core


def gpu_count() -> int:
    """The number of GPUs that the driver reports; 0 where there is no driver."""
    return _core.gpu_count()


@contextlib.contextmanager
def device(name: str) -> Iterator[None]:
    """Within the `with`, host arrays run on "cpu", "sim" or "cuda". It sets TEGULA_DEVICE, so all threads share it."""
    before = os.environ.get("TEGULA_DEVICE")
    os.environ["TEGULA_DEVICE"] = name
    try:
        yield
    finally:
        if before is None:
            os.environ.pop("TEGULA_DEVICE", None)
        else:
            os.environ["TEGULA_DEVICE"] = before


def set_allocator(allocator: Callable[[int, int, int | None], Any]) -> None:
    """Triton needs this for descriptors made in a kernel. Tegula's take no scratch memory, so it is never called."""
    if not callable(allocator):
        raise TypeError(f"an allocator must be callable, unlike {allocator!r}")
