"""Compare Tegula with Triton bit for bit, on every elementwise operation and cast, Philox and libdevice.

    python differential.py [--device cuda|sim] [--only REGEX] [--save FILE.npz]
    python differential.py --load FILE.npz

Both compile the same source. With `cuda`, both run on the GPU; otherwise Triton's PTX runs on the simulator, and no GPU
is needed. The exit status is 1 if a result differs for no known reason, or if Tegula fails where Triton does not.
`--save` keeps every input and output, from which `--load` makes the report again.
"""

import argparse
import ctypes
import functools
import importlib.util
import json
import multiprocessing
import os
import re
import sys
import tempfile
import textwrap
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from differential_cases import DTYPES, KNOWN, SIZE, ULPS, Case, Outcome, is_float, make_cases, make_inputs

import tegula
import tegula.sim

BLOCK = 256  # two elements for each thread, so that packed 16-bit instructions are used
THREADS = 128
CASES_IN_A_KERNEL = 24
SLOT = 8 * SIZE + 16  # the bytes of one input or result; a result's last 16 name its dtype
UNFINISHED = "did not finish"
COMPILERS = ("triton", "tegula")
MOST_LINES = 40  # of unknown differences

Result = np.ndarray | str  # or why there is none
Inputs = dict[str, np.ndarray]

PRELUDE = f"""
import COMPILER
import COMPILER.language as tl
from COMPILER.language.extra import libdevice

@COMPILER.constexpr_function
def number_of(dtype):
    return {[name.replace("float", "fp").replace("bfp", "bf") for name in DTYPES]}.index(str(dtype))

@COMPILER.jit
def put(Slot, i, value):
    tl.store(Slot + {8 * SIZE}, number_of(value.dtype))
    tl.store(Slot.to(tl.pointer_type(value.dtype)) + i, value)

@COMPILER.jit
def kernel(In, Out):
    i = tl.program_id(0) * {BLOCK} + tl.arange(0, {BLOCK})
"""


def columns_of(case: Case) -> list[str]:
    return [f"{operand}_{dtype}" for operand, dtype in zip(case.operands, case.dtypes, strict=True)]


def write_kernel(compiler: str, cases: list[Case], columns: list[str], folder: str) -> Any:
    lines = [
        f"{name} = tl.load((In + {slot * SLOT}).to(tl.pointer_type(tl.{name[2:]})) + i)"
        for slot, name in enumerate(columns)
    ]
    for slot, case in enumerate(cases):
        expression = case.expression
        for name in columns_of(case):
            expression = re.sub(rf"\b{name[0]}\b", name, expression)
        lines.append(f"put(Out + {slot * SLOT}, i, {expression})")
    handle, path = tempfile.mkstemp(".py", "cases", folder)
    with os.fdopen(handle, "w") as file:
        file.write(PRELUDE.replace("COMPILER", compiler) + "".join(f"    {line}\n" for line in lines))
    spec = importlib.util.spec_from_file_location("cases", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.kernel


class Driver:
    """As much of CUDA as launches Triton's cubin, which spares each process PyTorch and a C compiler."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL(os.environ.get("TEGULA_CUDA_DRIVER") or "libcuda.so.1")
        device, context, major, minor = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", ctypes.byref(device), 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self.call("cuCtxSetCurrent", context)
        self.call("cuDeviceGetAttribute", ctypes.byref(major), 75, device)
        self.call("cuDeviceGetAttribute", ctypes.byref(minor), 76, device)
        self.capability = 10 * major.value + minor.value

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.library, name)(*arguments):
            raise RuntimeError(f"{name} failed with CUDA error {status}")

    def launch(self, cubin: bytes, shared: int, arrays: list[np.ndarray]) -> None:
        module, function = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuModuleLoadDataEx", ctypes.byref(module), cubin, 0, None, None)
        self.call("cuModuleGetFunction", ctypes.byref(function), module, b"kernel")
        words = [ctypes.c_uint64() for _ in range(len(arrays) + 2)]  # Triton adds two pointers to scratch memory
        copies = [(word, ctypes.c_void_p(x.ctypes.data), ctypes.c_size_t(x.nbytes)) for word, x in zip(words, arrays)]
        for address, host, size in copies:
            self.call("cuMemAlloc_v2", ctypes.byref(address), size)
            self.call("cuMemcpyHtoD_v2", address, host, size)
        parameters = (ctypes.c_void_p * len(words))(*map(ctypes.addressof, words))
        self.call("cuLaunchKernel", function, SIZE // BLOCK, 1, 1, THREADS, 1, 1, shared, None, parameters, None)
        self.call("cuCtxSynchronize")
        for address, host, size in copies:
            self.call("cuMemcpyDtoH_v2", host, address, size)
            self.call("cuMemFree_v2", address)


driver = functools.cache(Driver)


def run_with_triton(kernel: Any, device: str, arrays: list[np.ndarray]) -> None:
    import triton
    from triton.backends.compiler import GPUTarget

    aligned = {(index,): [["tt.divisibility", 16]] for index in range(2)}
    source = triton.compiler.ASTSource(kernel, {"In": "*u8", "Out": "*u8"}, {}, aligned)
    compiled = triton.compile(source, target=GPUTarget("cuda", driver().capability if device == "cuda" else 90, 32))
    shared = compiled.metadata.shared
    if device == "cuda":
        driver().launch(compiled.asm["cubin"], shared, arrays)
    else:
        module = tegula.sim.Module(compiled.asm["ptx"])
        module.run(*arrays, 0, 0, grid=SIZE // BLOCK, threads=THREADS, shared=shared, allow_equal_writes=True)


def run_cases(compiler: str, cases: list[Case], inputs: Inputs, device: str, folder: str) -> list[Result]:
    """Where a kernel fails, its halves are tried, until the cases at fault stand alone."""
    columns = sorted({name for case in cases for name in columns_of(case)})
    given, out = np.zeros((len(columns), SLOT), np.uint8), np.full((len(cases), SLOT), 255, np.uint8)
    for row, name in zip(given, columns):
        row[: inputs[name].nbytes] = inputs[name].view(np.uint8)
    try:
        kernel = write_kernel(compiler, cases, columns, folder)
        if compiler == "triton":
            run_with_triton(kernel, device, [given, out])
        else:
            kernel[(SIZE // BLOCK,)](given, out)
    except Exception as error:
        if len(cases) > 1:
            halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
            return [result for half in halves for result in run_cases(compiler, half, inputs, device, folder)]
        lines = str(error).strip().splitlines() or [type(error).__name__]
        return [lines[-1 if compiler == "triton" else 0]]
    if (out[:, 8 * SIZE] >= len(DTYPES)).any():
        return [f"{UNFINISHED}: the kernel wrote nothing"] * len(cases)
    dtypes = list(DTYPES.values())
    return [row[: 8 * SIZE].view(dtypes[row[8 * SIZE]])[:SIZE].copy() for row in out]


class Run(NamedTuple):
    device: str
    cases: list[Case]
    inputs: Inputs
    results: dict[str, list[Result]]  # by compiler

    def save(self, path: str) -> None:
        """Arrays are kept as bytes, since NumPy's files know neither bf16 nor fp8."""
        names = {dtype: name for name, dtype in DTYPES.items()}
        arrays = {name: column.view(np.uint8) for name, column in self.inputs.items()}
        index: dict[str, Any] = {"device": self.device, "cases": self.cases, "inputs": list(self.inputs)}
        for compiler, results in self.results.items():
            index[compiler] = [{"error": x} if isinstance(x, str) else {"dtype": names[x.dtype]} for x in results]
            joined = b"".join(x.tobytes() for x in results if not isinstance(x, str))
            arrays[compiler] = np.frombuffer(joined, np.uint8)
        np.savez_compressed(path, index=json.dumps(index), **arrays)

    @staticmethod
    def load(path: str) -> "Run":
        with np.load(path) as file:
            index = json.loads(str(file["index"]))
            inputs = {name: file[name].view(DTYPES[name[2:]]) for name in index["inputs"]}
            results: dict[str, list[Result]] = defaultdict(list)
            for compiler in COMPILERS:
                rest = file[compiler]
                for entry in index[compiler]:
                    size = SIZE * DTYPES[entry["dtype"]].itemsize if "dtype" in entry else 0
                    results[compiler].append(rest[:size].view(DTYPES[entry["dtype"]]) if size else entry["error"])
                    rest = rest[size:]
        return Run(index["device"], [Case(text, tuple(dtypes)) for text, dtypes in index["cases"]], inputs, results)


def silence() -> None:
    """Triton prints its whole IR when it refuses a kernel."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def run_all(device: str, only: str, deadline: float) -> Run:
    os.environ |= {"TEGULA_DEVICE": device, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    cases, inputs = [case for case in make_cases() if re.search(only, str(case))], make_inputs()
    batches = [cases[at : at + CASES_IN_A_KERNEL] for at in range(0, len(cases), CASES_IN_A_KERNEL)]
    results: dict[str, list[Result]] = defaultdict(list)
    workers = min(len(os.sched_getaffinity(0)), 16)
    with tempfile.TemporaryDirectory() as folder:
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), silence)
        jobs = [
            (compiler, batch, pool.submit(run_cases, compiler, batch, inputs, device, folder))
            for batch in batches
            for compiler in COMPILERS
        ]
        for compiler, batch, job in jobs:
            try:
                results[compiler] += job.result(max(deadline - time.monotonic(), 0))
            except Exception as error:
                results[compiler] += [f"{UNFINISHED}: {type(error).__name__}"] * len(batch)
        for worker in multiprocessing.active_children():
            worker.kill()
        pool.shutdown(cancel_futures=True)
    return Run(device, cases, inputs, results)


def bits_of(x: np.ndarray) -> np.ndarray:
    return x.view(f"u{x.itemsize}")


def widened(x: np.ndarray) -> np.ndarray:
    return x.astype(np.float64) if is_float(x.dtype) else x


def ulps_apart(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """How many floats lie from one to the other. A NaN is infinitely far from a number, as is +0 from -0."""
    sign = 1 << 8 * a.itemsize - 1
    first, second = ([-(word - sign) if word >= sign else word for word in bits_of(x).tolist()] for x in (a, b))
    distance = np.array([float(abs(x - y)) for x, y in zip(first, second)])
    return np.where((np.isnan(a) != np.isnan(b)) | ((distance == 0) & (bits_of(a) != bits_of(b))), np.inf, distance)


class Report:
    def __init__(self) -> None:
        self.known: dict[str, list[str]] = defaultdict(list)  # an example from each case, by reason
        self.unknown: dict[str, list[str]] = defaultdict(list)  # likewise, by expression
        self.ulps: dict[str, int] = {}
        self.refused: list[str] = []
        self.identical = 0

    def add(self, case: Case, operands: list[np.ndarray], ours: Result, theirs: Result) -> None:
        if unfinished := [x for x in (ours, theirs) if isinstance(x, str) and x.startswith(UNFINISHED)]:
            self.unknown[UNFINISHED].append(f"{case}: {unfinished[0]}")
        elif isinstance(theirs, str):
            self.refused.append(f"{case}: {theirs}")
        elif isinstance(ours, str):
            self.unknown[case.expression].append(f"{case}: Tegula fails: {ours}")
        elif ours.dtype != theirs.dtype:
            self.unknown[case.expression].append(f"{case}: the dtype is {ours.dtype}, and Triton's {theirs.dtype}")
        else:
            self.compare(case, operands, ours, theirs)

    def compare(self, case: Case, operands: list[np.ndarray], ours: np.ndarray, theirs: np.ndarray) -> None:
        outcome = Outcome([*map(widened, operands)], widened(ours), widened(theirs), ours.dtype)

        def example(mask: np.ndarray) -> str:
            at = int(mask.argmax())
            given = ", ".join(str(x[at]) for x in operands)
            both = [f"{x[at]!s} ({bits_of(x)[at]:#x})" if is_float(x.dtype) else str(x[at]) for x in (ours, theirs)]
            return f"{case} of {given} gives {both[0]}, Triton {both[1]}; {mask.sum()} such"

        differs = bits_of(ours) != bits_of(theirs)
        self.identical += not differs.any()
        for known in KNOWN:
            if differs.any() and re.search(known.cases, str(case)) and (mask := differs & known.where(outcome)).any():
                self.known[known.reason].append(example(mask))
                differs &= ~mask
        limit = next((limit for pattern, limit in ULPS.items() if re.search(pattern, str(case))), 0)
        if limit and differs.any():
            distance = np.where(differs, ulps_apart(ours, theirs), 0)
            name = f"{case.expression.partition('(')[0].removeprefix('libdevice.')}/f{8 * ours.itemsize}"
            self.ulps[name] = max(self.ulps.get(name, 0), int(distance[distance <= limit].max()))
            differs &= distance > limit
        if differs.any():
            self.unknown[case.expression].append(example(differs))

    def lines(self, run: Run, most: int) -> list[str]:
        lines = [f"{len(run.cases)} cases of {SIZE} values on {run.device}: {self.identical} have the same bits"]
        lines += ["", "Known differences:"]
        for reason, examples in self.known.items():
            lines += [f"  {reason} ({len(examples)} cases)", f"      {examples[0]}"]
        ulps = ", ".join(f"{name}={ulps}" for name, ulps in self.ulps.items())
        lines += ["", "Most ulps apart:", *textwrap.wrap(ulps, 116, initial_indent="  ", subsequent_indent="  ")]
        lines += ["", f"Refused by Triton: {len(self.refused)} cases"]
        lines += [f"  {line[:160]}" for line in self.refused[: most // 4]]
        lines += ["", f"Unknown differences: {sum(map(len, self.unknown.values()))} cases"]
        lines += [f"  ({len(found)} cases) {found[0][:200]}" for found in list(self.unknown.values())[:most]]
        return lines


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "sim"], help="default: cuda with a GPU, and else sim")
    parser.add_argument("--only", default="", help="a pattern to search for in texts such as 'x + y [float16]'")
    parser.add_argument("--seconds", type=float, default=3600, help="report what has finished after so long")
    parser.add_argument("--lines", type=int, default=MOST_LINES, help="the most unknown differences to show")
    parser.add_argument("--save", type=Path)
    parser.add_argument("--load", type=Path)
    options = parser.parse_args()
    if options.load:
        run = Run.load(options.load)
    else:
        deadline = time.monotonic() + options.seconds
        run = run_all(options.device or ("cuda" if tegula.gpu_count() else "sim"), options.only, deadline)
    if options.save:
        run.save(options.save)
    report = Report()
    for case, theirs, ours in zip(run.cases, *(run.results[compiler] for compiler in COMPILERS), strict=True):
        if re.search(options.only, str(case)):
            report.add(case, [run.inputs[name] for name in columns_of(case)], ours, theirs)
    print("\n".join(report.lines(run, options.lines)))
    return 1 if report.unknown or not report.identical else 0


np.seterr(all="ignore")
if __name__ == "__main__":
    sys.exit(main())
