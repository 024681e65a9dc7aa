"""Show that compile time grows linearly: time kernels, and the same kernels ten times longer, from source to PTX.

    python long_kernels.py [--length N] [NAME ...]

A time is the least CPU time of a few compilations, without ptxas. It fails if a ratio is above 15.
"""

import argparse
import os
import sys
import tempfile
import time

import numpy as np

import tegula
import tegula.language as tl

MOST_RATIO = 15
ARRAYS = [np.zeros(64, np.float16) for _ in range(3)]


@tegula.jit
def arithmetic(X, Y, Out, n, STEPS: tl.constexpr):
    i = tl.arange(0, 256)
    x = tl.load(X + i).to(tl.float32)
    for step in tl.static_range(STEPS):
        x = tl.where(i < n + step, x * x + step, x - 1)
    tl.store(Out + i, x)


@tegula.jit
def accesses(X, Y, Out, n, STEPS: tl.constexpr):
    for step in tl.static_range(STEPS):
        i = (tl.program_id(0) * STEPS + step) * 256 + tl.arange(0, 256)
        tl.store(Out + i, tl.load(X + i, i < n) + tl.load(Y + i, i < n), i < n)


@tegula.jit
def updates(X, Y, Out, n, STEPS: tl.constexpr):
    i = tl.arange(0, 256)
    for step in tl.static_range(STEPS):
        tl.store(Out + i + step, tl.load(Out + i + step) + 1)


@tegula.jit
def reductions(X, Y, Out, n, STEPS: tl.constexpr):
    i = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    x = tl.load(X + i).to(tl.float32)
    for _ in tl.static_range(STEPS):
        x = tl.exp(x - tl.max(x, 0)[None, :]).T
    tl.store(Out + i, x)


@tegula.jit
def branches(X, Y, Out, n, STEPS: tl.constexpr):
    i = tl.arange(0, 256)
    x = tl.load(X + i)
    for step in tl.static_range(STEPS):
        if n > step:
            x += tl.load(Y + i + step * 256)
    tl.store(Out + i, x)


@tegula.jit
def loops(X, Y, Out, n, STEPS: tl.constexpr):
    i = tl.arange(0, 256)
    x = tl.load(X + i)
    for step in tl.static_range(STEPS):
        for k in range(step, n):
            x += tl.load(Y + i + k * 256)
    tl.store(Out + i, x)


@tegula.jit
def loop_body(X, Y, Out, n, STEPS: tl.constexpr):
    i = tl.arange(0, 256)
    x = tl.load(X + i)
    for k in range(n):
        for step in tl.static_range(STEPS):
            x = x * x + tl.load(Y + i + (k * STEPS + step) * 256)
    tl.store(Out + i, x)


@tegula.jit
def dots(X, Y, Out, n, STEPS: tl.constexpr):
    i = tl.arange(0, 64)[:, None] * n + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for step in tl.static_range(STEPS):
        total += tl.dot(tl.load(X + i + step * 64), tl.load(Y + i + step * 64 * n))
    tl.store(Out + i, total)


@tegula.jit
def dots_in_loop(X, Y, Out, n, STEPS: tl.constexpr):
    i = tl.arange(0, 64)[:, None] * n + tl.arange(0, 64)[None, :]
    x = tl.load(X + i)
    for k in range(n):
        y = tl.load(Y + i + k * 64)
        for _ in tl.static_range(STEPS):
            x = tl.dot(x, y).to(tl.float16)
    tl.store(Out + i, x)


@tegula.jit
def loops_of_dots(X, Y, Out, n, STEPS: tl.constexpr):
    i = tl.arange(0, 32)[:, None] * n + tl.arange(0, 32)[None, :]
    total = tl.zeros((32, 32), tl.float32)
    for step in tl.static_range(STEPS):
        for k in range(step, n):
            total += tl.dot(tl.load(X + i + k * 32), tl.load(Y + i + k * 32 * n))
    tl.store(Out + i, total)


KERNELS = (arithmetic, accesses, updates, reductions, branches, loops, loop_body, dots, dots_in_loop, loops_of_dots)


def hold(kernel: tegula.JITFunction, steps: int) -> tegula._core.HeldLaunch:
    """Runs the front end alone, on a function that has compiled nothing yet."""
    return tegula.jit(kernel.fn)._dispatcher.hold((1,), (*ARRAYS, 4096, steps), {})


def seconds_to_compile(kernel: tegula.JITFunction, steps: int) -> tuple[float, float]:
    """In the front end, and in the passes and the emitter."""
    start = time.thread_time()
    held = hold(kernel, steps)
    built = time.thread_time()
    held.fingerprint()
    return built - start, time.thread_time() - built


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--length", type=int, default=50, help="the steps of the shorter kernel")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    os.environ.setdefault("TEGULA_DEVICE", "sim")
    worst = 0.0
    print(f"{'':16}{'front end, ms':>18}{'ratio':>7}{'passes, ms':>18}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(TEGULA_CACHE_DIR=cache, TEGULA_ALWAYS_COMPILE="1")
        for kernel in KERNELS:
            if options.names and kernel.__name__ not in options.names:
                continue
            # The two take turns, so that a busy spell of the machine does not fall on one alone.
            lengths = (options.length, 10 * options.length)
            rounds = [[seconds_to_compile(kernel, steps) for steps in lengths] for _ in range(options.repeats)]
            times = np.min(rounds, axis=0)
            cells = [f"{1e3 * short:9.1f}{1e3 * long:9.1f}{long / short:7.1f}" for short, long in zip(*times)]
            print(f"{kernel.__name__:16}{''.join(cells)}", flush=True)
            worst = max(worst, *(long / short for short, long in zip(*times)))
    sys.exit(int(worst > MOST_RATIO))


if __name__ == "__main__":
    main()
