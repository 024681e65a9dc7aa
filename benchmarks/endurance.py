"""Show that a long-lived process stays flat in memory, and that processes can share a cold cache.

    python endurance.py [launches] [constants] [functions] [cache] [--scale FRACTION]

The kernels run where TEGULA_DEVICE says, and every result is checked. It fails if a process grows by more than 4 MB
over the last half of its work.
"""

import argparse
import ctypes
import gc
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import tegula
import tegula.language as tl

MOST_GROWTH_MB = 4
SHARED_KERNELS = 12


@tegula.jit
def add(Out, n, CONSTANT: tl.constexpr):
    i = tl.arange(0, 32)
    tl.store(Out + i, i + n + CONSTANT, i < n)


def launch(kernel: tegula.JITFunction, constant: int) -> None:
    out = np.zeros(32, np.int32)
    kernel[(1,)](out, 5, constant)
    assert (out[4], out[5]) == (9 + constant, 0)


def resident_megabytes() -> float:
    gc.collect()
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def memory_over(steps: int, step: Callable[[int], None]) -> list[float]:
    """At the start, and after each quarter."""
    sizes = [resident_megabytes()]
    for quarter in range(4):
        for number in range(quarter * steps // 4, (quarter + 1) * steps // 4):
            step(number)
        sizes.append(resident_megabytes())
    return sizes


LOADS: dict[str, tuple[int, Callable[[int], None]]] = {
    "launches": (1_000_000, lambda _: launch(add, 0)),
    "constants": (5000, lambda number: launch(add, number)),
    "functions": (5000, lambda number: launch(tegula.jit(add.fn), number)),
}


def use_shared_cache(seed: int, dies: bool) -> None:
    """One that dies does so in the middle of a file, by the kernel's signal for a file that grows too large."""
    chance = random.Random(seed)
    constants = chance.sample(range(SHARED_KERNELS), SHARED_KERNELS)
    if dies:
        os.environ["TEGULA_ALWAYS_COMPILE"] = "1"  # so that it writes, however late it comes
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        launch(add, constants.pop())
        resource.setrlimit(resource.RLIMIT_FSIZE, (chance.randrange(1, 1000),) * 2)
    for constant in constants:
        launch(add, constant)


def share_a_cold_cache(processes: int, folder: str) -> None:
    """Every fourth process dies as it writes. The others, and one that comes after them all, must end well."""

    def start(seed: int, dies: bool) -> subprocess.Popen[bytes]:
        code = f"import endurance; endurance.use_shared_cache({seed}, {dies})"
        environment = {"TEGULA_DEVICE": "sim", **os.environ, "TEGULA_CACHE_DIR": folder, "OPENBLAS_NUM_THREADS": "1"}
        return subprocess.Popen([sys.executable, "-B", "-c", code], cwd=Path(__file__).parent, env=environment)

    dying = [seed % 4 == 0 for seed in range(processes)]
    running = [start(seed, dies) for seed, dies in enumerate(dying)]
    statuses = [process.wait() for process in running]
    assert statuses == [-signal.SIGXFSZ if dies else 0 for dies in dying], statuses
    assert start(processes, False).wait() == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=[*LOADS, "cache"])
    parser.add_argument("--scale", type=float, default=1, help="of the numbers of launches and compilations")
    options = parser.parse_args()
    growth = 0.0
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TEGULA_CACHE_DIR"] = folder
            if part == "cache":
                share_a_cold_cache(16, folder)
                print("16 processes shared a cold cache: 4 died as they wrote, and the others were right")
                continue
            steps = int(LOADS[part][0] * options.scale)
            sizes = memory_over(steps, LOADS[part][1])
            print(f"{steps:9} {part:10} MB by quarter:", *(f"{size:.1f}" for size in sizes), flush=True)
            growth = max(growth, sizes[4] - sizes[2])
    sys.exit(growth > MOST_GROWTH_MB)


if __name__ == "__main__":
    main()
