"""Time the matmul that Tegula makes for sm_80 beside the PTX that Triton makes for it, on a GPU of any later kind.

    python older_target.py [--only REGEX]

The driver assembles both for the GPU that is there. Times and checks are those of run.py, and a row's time is that
of its fastest configuration.
"""

import argparse
import ctypes
import importlib.util
import os
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import kernels
import torch
import triton
import workloads
from run import measure, rate
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import tegula

CAPABILITY = 80
MAX_DYNAMIC_SHARED_BYTES = 8  # the driver's number for this attribute of a function
POINTERS = {torch.float16: "*fp16", torch.bfloat16: "*bf16", torch.int8: "*i8", torch.int32: "*i32"}
HALVES = workloads.tiles("BM BN BK", (128, 256, 64, 8, 3), (128, 128, 64, 4, 3), (128, 128, 32, 4, 4))
BYTES = workloads.tiles("BM BN BK", (128, 256, 128, 8, 3), (128, 128, 64, 4, 4))

# The kernel's name, and the rest of what `workloads.matmul` takes.
ROWS = {
    "fp16-4096-row-b": ("matmul", (4096, 4096, 4096, torch.float16, HALVES, False)),
    "fp16-4096-wrapped": ("matmul_wrapped", (4096, 4096, 4096, torch.float16, HALVES)),
    "bf16-8192": ("matmul", (8192, 8192, 8192, torch.bfloat16, HALVES)),
    "bf16-8192x8192x512": ("matmul", (8192, 8192, 512, torch.bfloat16, HALVES)),
    "int8-8192": ("matmul", (8192, 8192, 8192, torch.int8, BYTES)),
}


def compile_with_triton(kernel: Any, arguments: tuple, num_warps: int, num_stages: int, **constants: int) -> Any:
    """Specializes as a launch would: an argument of 1 is a constant, and all the others here are multiples of 16."""
    signature, hints = {}, {}
    for index, (name, argument) in enumerate(zip(kernel.arg_names, arguments)):
        is_array = isinstance(argument, torch.Tensor)
        if not is_array and argument == 1:
            constants[name] = 1
        else:
            assert (argument.data_ptr() if is_array else argument) % 16 == 0
            signature[name], hints[index,] = POINTERS[argument.dtype] if is_array else "i32", [["tt.divisibility", 16]]
    source = ASTSource(kernel, {name: signature.get(name, "constexpr") for name in kernel.arg_names}, constants, hints)
    options = {"num_warps": num_warps, "num_stages": num_stages}
    return triton.compile(source, target=GPUTarget("cuda", CAPABILITY, 32), options=options)


class TritonsPtx:
    """Stands for a kernel, and launches through the driver what Triton compiles for the older target."""

    def __init__(self, kernel: Any) -> None:
        self.kernel, self.driver = kernel, ctypes.CDLL("libcuda.so.1")
        self.loaded: dict[str, tuple[ctypes.c_void_p, Any]] = {}

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.driver, name)(*arguments):
            raise RuntimeError(f"{name} gave error {status}")

    def load(self, compiled: Any) -> tuple[ctypes.c_void_p, Any]:
        module, function = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuModuleLoadData", ctypes.byref(module), compiled.asm["ptx"].encode())
        self.call("cuModuleGetFunction", ctypes.byref(function), module, compiled.metadata.name.encode())
        self.call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_BYTES, compiled.metadata.shared)
        return function, compiled.metadata

    def launch(self, grid: tuple[int], *arguments: Any, **config: int) -> None:
        if str(config) not in self.loaded:
            self.loaded[str(config)] = self.load(compile_with_triton(self.kernel, arguments, **config))
        function, facts = self.loaded[str(config)]
        numbers = [a.data_ptr() if isinstance(a, torch.Tensor) else a for a in arguments]
        words = [ctypes.c_uint64(n) for n in [*numbers, 0, 0] if n != 1]  # the last two point to unused scratch
        addresses = (ctypes.c_void_p * len(words))(*map(ctypes.addressof, words))
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        self.call(
            "cuLaunchKernel", function, grid[0], 1, 1, 32 * facts.num_warps, 1, 1, facts.shared, stream, addresses, None
        )

    def __getitem__(self, grid: tuple[int]) -> Callable[..., None]:
        return partial(self.launch, grid)


def kernels_under_tegula() -> Any:
    spec = importlib.util.spec_from_file_location("kernels_under_tegula", kernels.__file__)
    module = importlib.util.module_from_spec(spec)
    with mock.patch.dict(sys.modules, {"triton": tegula, "triton.language": tegula.language}):
        spec.loader.exec_module(module)
    return module


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression on row names")
    only = parser.parse_args().only
    os.environ.update(TEGULA_TARGET=f"sm_{CAPABILITY}", TEGULA_ASSEMBLER="driver")
    ours, faults = kernels_under_tegula(), []
    print(f"{'row':24}{'triton':>11}{'tegula':>11}")
    for row, (name, problem) in ROWS.items():
        if not re.search(only, row):
            continue
        both = (TritonsPtx(getattr(kernels, name)), getattr(ours, name))
        peer, own = (measure(workloads.matmul(*problem, kernel=kernel)) for kernel in both)
        ratio = f"  x{peer['us'] / own['us']:.2f}" if peer["us"] and own["us"] else ""
        print(f"{row:24}{rate(peer, 'us'):>11}{rate(own, 'us'):>11}{ratio}", flush=True)
        faults += [f"FAULT {who} {row}: {f}" for who, r in (("triton", peer), ("tegula", own)) for f in r["faults"]]
    print(*faults, sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
