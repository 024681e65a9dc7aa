"""Answers for the device on which a launch without arrays would run. `cpu` and `sim` answer as the GPU they mimic."""

from types import SimpleNamespace
from typing import Any

from tegula import _core
from tegula.runtime.arrays import current_stream, default_device

from ..backends.compiler import GPUTarget


def _on_gpu() -> bool:
    return default_device().startswith("cuda")


def _device_properties(index: int) -> dict[str, int]:
    _, multiprocessors, shared = _core.properties_of(f"cuda:{index}" if _on_gpu() else default_device())
    return {"multiprocessor_count": multiprocessors, "max_shared_mem": shared, "max_num_regs": 1 << 16, "warpSize": 32}


class Driver:
    utils = SimpleNamespace(get_device_properties=_device_properties)

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", _core.properties_of(default_device())[0], 32)

    def get_current_device(self) -> int:
        return int(default_device().partition(":")[2] or 0) if _on_gpu() else 0

    def get_current_stream(self, device: int | None = None) -> int:
        return current_stream(self.get_current_device() if device is None else device)

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", self.get_current_device()) if _on_gpu() else torch.device("cpu")


driver = SimpleNamespace(active=Driver())
