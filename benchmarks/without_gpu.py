"""Time the same kernels under Triton's interpreter and on Tegula's `cpu` executor.

    python without_gpu.py

Each runs in a process of its own, on CPU tensors, and every result is checked. A time is the least of several warm
launches; "CPU" adds up the time of all threads.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

LAUNCHES = {"triton": 3, "tegula": 100}

Job = tuple[Callable[[], Any], torch.Tensor, torch.Tensor]  # a launch, its output, and the right answer


def add(kernels: Any) -> Job:
    n = 1 << 20
    x, y, out = torch.randn(3, n)
    return partial(kernels.add[(n // 1024,)], x, y, out, n, BLOCK=1024), out, x + y


def softmax(kernels: Any) -> Job:
    x, out = torch.randn(2, 1024, 781)
    return partial(kernels.softmax[(1024,)], x, out, 781, BLOCK=1024), out, x.softmax(1)


def matmul(kernels: Any, dtype: torch.dtype) -> Job:
    n = 512
    a, b, out = torch.randint(-2, 3, (3, n, n)).to(dtype)
    k = kernels.tl.constexpr(n)  # with a recent NumPy, the interpreter fails on a loop bound that is not constant
    launch = partial(kernels.matmul[((n // 64) ** 2,)], a, b, out, n, n, k, n, 1, n, 1, BM=64, BN=64, BK=32)
    return launch, out, (a.float() @ b.float()).to(dtype)


JOBS: dict[str, Callable[[Any], Job]] = {
    "add, 2^20 fp32": add,
    "softmax, 1024x781 fp32": softmax,
    "matmul, 512^3 fp16": partial(matmul, dtype=torch.float16),
    "matmul, 512^3 fp32": partial(matmul, dtype=torch.float32),
}


def milliseconds(launch: Callable[[], Any]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    launch()
    return 1e3 * (time.perf_counter() - wall), 1e3 * (time.process_time() - cpu)


def measure(compiler: str) -> dict[str, list[float]]:
    if compiler == "tegula":
        import tegula

        tegula.install_as_triton()
    else:
        os.environ["TRITON_INTERPRET"] = "1"
    import kernels

    torch.set_num_threads(1)
    times = {}
    for name, job in JOBS.items():
        launch, out, expected = job(kernels)
        launch()
        torch.testing.assert_close(out, expected)
        times[name] = [min(column) for column in zip(*(milliseconds(launch) for _ in range(LAUNCHES[compiler])))]
    return times


def main() -> None:
    if len(sys.argv) > 1:
        print(json.dumps(measure(sys.argv[1])))
        return
    # Idle BLAS threads spin, which would count as the interpreter's CPU time.
    environment = {**os.environ, "TEGULA_DEVICE": "cpu", "OPENBLAS_NUM_THREADS": "1"}
    theirs, ours = (
        json.loads(subprocess.check_output([sys.executable, __file__, compiler], env=environment))
        for compiler in LAUNCHES
    )
    print(f"{'':24}{'Triton ms':>11}{'Tegula ms':>11}{'ratio':>7}{'Triton CPU':>12}{'Tegula CPU':>12}{'ratio':>7}")
    for name in JOBS:
        (wall, cpu), (our_wall, our_cpu) = theirs[name], ours[name]
        print(
            f"{name:24}{wall:11.0f}{our_wall:11.2f}{wall / our_wall:7.0f}{cpu:12.0f}{our_cpu:12.2f}{cpu / our_cpu:7.0f}"
        )


if __name__ == "__main__":
    main()
