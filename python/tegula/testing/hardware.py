"""A GPU's peak rates. They need PyTorch and a GPU."""

from typing import Any

# Dense operations in a cycle on one multiprocessor's tensor cores, with 16-bit operands, by compute capability.
_TENSOR_CORE_OPERATIONS = {(8, 0): 2048, (9, 0): 4096, (10, 0): 8192, (10, 3): 8192}
_OTHER_TENSOR_CORES = 1024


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
    operations = _TENSOR_CORE_OPERATIONS.get((gpu.major, gpu.minor), _OTHER_TENSOR_CORES) * 16 / _bits(dtype)
    return float(gpu.multi_processor_count * operations * clock_rate / 1e9)


def get_max_simd_tflops(dtype: Any, clock_rate: float, device: Any = None) -> float:
    """For fused multiply-adds of 16 or 32 bits, with the clock in kHz."""
    gpu = _properties(device)
    lanes = 64 if (gpu.major, gpu.minor) <= (8, 0) else 128
    return float(gpu.multi_processor_count * 2 * lanes * 32 / _bits(dtype) * clock_rate / 1e9)
