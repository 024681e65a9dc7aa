"""Launch each configuration of run.py's mem, gemm and attn rows once under Tegula, for a sanitizer to watch.

    compute-sanitizer --error-exitcode 1 python launch_once.py [--only REGEX] [--shorten BYTES]

A sanitizer takes minutes over each of PyTorch's modules, so PyTorch only works out the shapes here. Each array is an
allocation of its exact size, and only tables of indices are filled. `--shorten` shows that an overrun is reported.
"""

import argparse
import re
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch

import tegula
import tegula.language as tl
from tegula import _core
from tegula.tools.tensor_descriptor import TensorDescriptor


class ShapesOnly(torch.overrides.TorchFunctionMode):
    """Makes a GPU's tensors on the meta device, and tables on the host."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if kwargs and kwargs.get("device") == "cuda":
            kwargs = {**kwargs, "device": "cpu" if function is torch.tensor else "meta"}
        return function(*args, **(kwargs or {}))


@tegula.jit
def fill(Table, VALUES: tl.constexpr):
    for i, value in enumerate(VALUES):
        tl.store(Table + i, value)


class Memory:
    """Gives each storage an allocation on the GPU."""

    def __init__(self, shortened: int) -> None:
        self.shortened, self.allocations = shortened, dict[Any, _core.GpuMemory]()

    def place(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        storage = value.untyped_storage()
        if storage not in self.allocations:
            self.allocations[storage] = _core.GpuMemory("cuda:0", storage.nbytes() - self.shortened * value.is_meta)
        address = self.allocations[storage].data_ptr() + value.storage_offset() * value.itemsize
        array = SimpleNamespace(data_ptr=lambda: address, dtype=value.dtype, shape=value.shape, stride=value.stride)
        if not value.is_meta:
            fill[(1,)](array, tuple(value.tolist()))
        return array


def launch_all(make_workload: Any, memory: Memory) -> list[str]:
    """The variant that each configuration took."""
    run, describe, variants = tegula.JITFunction.run, TensorDescriptor.from_tensor, []

    def launch(kernel: Any, *args: Any, **kwargs: Any) -> None:
        compiled = run(kernel, *map(memory.place, args), **kwargs)
        variants.extend([] if kernel is fill else [compiled.last_variant])

    gpu = SimpleNamespace(multi_processor_count=_core.properties_of("cuda:0")[1])
    with ShapesOnly(), mock.patch("torch.cuda.get_device_properties", lambda _: gpu):
        workload = make_workload()
    with (
        mock.patch.object(tegula.JITFunction, "run", launch),
        mock.patch.object(TensorDescriptor, "from_tensor", lambda tensor, box: describe(memory.place(tensor), box)),
    ):
        for config in workload.configs:
            workload.launch(**config)
    return variants


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression on row names")
    parser.add_argument("--shorten", type=int, default=0, metavar="BYTES", help="allocate so much too little")
    options = parser.parse_args()
    tegula.install_as_triton()
    import workloads

    for name in filter(re.compile(options.only).search, workloads.ROWS):
        variants = launch_all(workloads.ROWS[name], Memory(options.shorten))  # freeing waits for the kernels
        print(f"{name:32}", *variants, flush=True)


if __name__ == "__main__":
    main()
