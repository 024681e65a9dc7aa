"""Runs one row under one compiler. `compare.py` starts it, and reads the lines that begin with "@"."""

import collections
import importlib
import json
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1]))

from run import gpu_microseconds


def launches_of(call: Callable[[], Any]) -> list[tuple[Any, tuple[Any, ...], dict[str, Any]]]:
    """Each kernel that it launches, with the arguments."""
    import triton

    launches, original = [], triton.JITFunction.run

    def record(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        launches.append((kernel, args, kwargs))
        return original(kernel, *args, **kwargs)

    triton.JITFunction.run = record
    try:
        call()
    finally:
        triton.JITFunction.run = original
    return launches


def host_microseconds(call: Callable[[], Any], wait: Callable[[], Any], batches: int = 1, calls: int = 1) -> float:
    times = []
    for _ in range(batches):
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        wait()
        times.append(1e6 * (time.perf_counter() - start) / calls)
    return statistics.median(times)


def timings(case: Any, on_gpu: bool) -> dict[str, float]:
    """In microseconds. A kernel that is launched several times counts as its mean."""
    import torch

    def time_of(call: Callable[[], Any]) -> float:
        return gpu_microseconds(call, pause=0.02) if on_gpu else host_microseconds(call, lambda: None)

    if case.step:
        return {"step": host_microseconds(case.step, torch.cuda.synchronize, 7, 5) if on_gpu else time_of(case.step)}
    if case.kernel:
        return {"kernel": time_of(case.kernel)}
    times = collections.defaultdict(list)
    for kernel, args, kwargs in launches_of(case.run):
        if len(times[kernel.__name__]) < 4:
            times[kernel.__name__].append(time_of(lambda k=kernel, a=args, n=kwargs: k.run(*a, **n)))
    return {name: statistics.mean(found) for name, found in times.items()}


def check_origin(compiler: str, cache: Path) -> None:
    """Compile workers share the cache, so it shows what they ran too."""
    import triton

    has_library = "libtriton" in Path("/proc/self/maps").read_text()
    ours = {file.read_bytes() for file in cache.rglob("*.cubin") if file.with_suffix(".tile").exists()}
    foreign = [*cache.rglob("*.ttir"), *(file for file in cache.rglob("*.cubin") if file.read_bytes() not in ours)]
    if compiler == "tegula":
        assert triton.jit.__module__.startswith("tegula.") and not has_library, "Triton itself is loaded"
        assert not foreign, f"{foreign[0]} did not come from Tegula"
        assert any(cache.rglob("*.tile")), "Tegula compiled nothing"
    else:
        assert has_library and foreign and not ours, "Triton did not compile this row"


def say(**fields: Any) -> None:
    print("\n@" + json.dumps(fields), flush=True)


def work(compiler: str, row: str, device: str) -> None:
    if compiler == "tegula":
        import tegula

        tegula.install_as_triton()
    import torch
    from case import Machine, worst_error

    on_gpu, machine = device == "cuda", Machine("cuda")
    if not on_gpu:
        import pretend

        os.environ["TEGULA_DEVICE"] = device
        pretend.have_h100()
        machine = Machine("cpu", pretend.compile)
    suite, name = row.split("/")
    torch.manual_seed(0)
    case = getattr(importlib.import_module(f"{suite}_rows"), name)(machine)

    expected, results = case.reference(), []  # first, so that PyTorch's own start is no part of the cold call
    cold = host_microseconds(lambda: results.extend(case.run()), torch.cuda.synchronize) / 1e6
    error = worst_error(results, expected)
    faults = [] if error <= case.tolerance else [f"WRONG: the error is {error:.2g}, and may be {case.tolerance}"]
    if "torch._dynamo" in sys.modules and torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]:
        faults.append("Inductor did without the CUDA graph")
    del expected, results[:]
    torch.cuda.empty_cache()
    check_origin(compiler, Path(os.environ["TRITON_CACHE_DIR"]))
    say(cold=cold, error=error, faults=faults)
    if sys.stdin.readline():  # when the GPU is this row's alone
        say(times=timings(case, on_gpu))


if __name__ == "__main__":
    try:
        work(*sys.argv[1:])
    except Exception:
        say(faults=[traceback.format_exc()])
