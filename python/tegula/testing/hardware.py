"""A GPU's peak rates. They need PyTorch and a GPU."""

from typing import Any

_TENSOR_CORE_OPERATIONS = {80: 2048, 90: 4096, 100: 8192, 103: 8192}


def operations_per_clock(capability: int) -> tuple[int, int]:
    """Of one multiprocessor: dense ones on its tensor cores with 16-bit operands, and those of f32 outside them."""
    return _TENSOR_CORE_OPERATIONS.get(capability, 1024), 128 if capability <= 80 else 256


def nvsmi(attrs: list[str]) -> list[int]:
    """What `nvidia-smi` says of the first GPU, for numeric fields such as "clocks.max.sm"."""
    import subprocess

    command = ["nvidia-smi", "--id=0", f"--query-gpu={','.join(attrs)}", "--format=csv,noheader,nounits"]
    return [int(float(field)) for field in subprocess.check_output(command, text=True).split(",")]


def _properties(device: Any) -> Any:
    import torch

    return torch.cuda.get_device_properties(device)


def _bits(dtype: Any) -> int:
    return int(getattr(dtype, "primitive_bitwidth", None) or 8 * dtype.itemsize)


def get_dram_gbps(device: Any = None) -> float:
    """The bandwidth of the memory, in GB/s."""
    gpu = _properties(device)
    return float(2 * gpu.memory_clock_rate * gpu.memory_bus_width / 8 / 1e6)


def get_max_tensorcore_tflops(dtype: Any, clock_rate: float, device: Any = None) -> float:
    """For dense products, with the clock in kHz."""
    gpu = _properties(device)
    operations = operations_per_clock(10 * gpu.major + gpu.minor)[0] * 16 / _bits(dtype)
    return float(gpu.multi_processor_count * operations * clock_rate / 1e9)


def get_max_simd_tflops(dtype: Any, clock_rate: float, device: Any = None) -> float:
    """For fused multiply-adds of 16 or 32 bits, with the clock in kHz."""
    gpu = _properties(device)
    operations = operations_per_clock(10 * gpu.major + gpu.minor)[1] * 32 / _bits(dtype)
    return float(gpu.multi_processor_count * operations * clock_rate / 1e9)
