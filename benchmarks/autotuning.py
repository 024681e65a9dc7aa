"""Time a first call that has to be autotuned, under Triton and under Tegula.

    python autotuning.py [--only REGEX] [--small] [--json FILE]

The kernel is causal attention with 30 configurations. "cold" is a process with an empty cache, and "again" a second one
with that cache. The clock starts after the imports and the inputs. "of best" times the chosen configuration against
all others, at length. libraries/compare.py times the cold first calls of flash-linear-attention.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

import harness


def first_call(call: Callable[[], object], small: bool) -> float:
    import torch

    wait = (lambda: None) if small else torch.cuda.synchronize
    wait()
    start = time.perf_counter()
    call()
    wait()
    return time.perf_counter() - start


def attention(small: bool, judges: bool) -> harness.Record:
    import kernels
    import torch
    import triton

    tiles = [(128, 128, 8), (128, 128, 4), (128, 64, 8), (128, 64, 4), (128, 32, 8), (128, 32, 4)]
    tiles += [(64, 64, 4), (64, 64, 8), (64, 32, 4), (64, 32, 8)]
    configs = [
        triton.Config({"BM": m, "BN": n}, warps, stages)
        for (m, n, warps), stages in itertools.product(tiles, (2, 3, 4))
    ]
    heads, length, size, device = (2, 256, 128, "cpu") if small else (64, 4096, 128, "cuda")
    q, k, v, out = torch.randn(4, heads, length, size, device=device).half()
    arguments = (q, k, v, out, torch.empty(heads, length, device=device), length, size**-0.5, size, True)

    def grid(meta: dict) -> tuple[int, int]:
        return length // meta["BM"], heads

    tuned = triton.autotune(configs, ["length"])(kernels.attention)
    record = {"seconds": first_call(lambda: tuned[grid](*arguments), small), "chosen": str(tuned.best_config)}
    record["timed"] = len(getattr(tuned, "configs_timings", ()))
    expected = torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]
    harness.check("attention", out, expected, 2e-3)
    if judges:
        calls = {config: partial(kernels.attention[grid], *arguments, **config.all_kwargs()) for config in configs}
        harness.compile_together(calls.values())
        times = harness.microseconds(calls, not small)
        record["of best"] = min(times.values()) / times[tuned.best_config]
    return record


def work(compiler: str, size: str, run: str) -> None:
    if compiler == "tegula":
        import tegula

        tegula.install_as_triton()
    print("@" + json.dumps(attention(size == "small", (compiler, run) == ("tegula", "again"))))


def in_process(cache: str, *words: str) -> harness.Record:
    env = {**os.environ, "TRITON_CACHE_DIR": cache, "TEGULA_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
    done = subprocess.run([sys.executable, __file__, "--worker", *words], env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return json.loads(done.stdout.rpartition("@")[2])


def main() -> None:
    if sys.argv[1:2] == ["--worker"]:
        return work(*sys.argv[2:])
    options = harness.parse_options(__doc__)
    size, runs = "small" if options.small else "large", [("tegula", "cold"), ("tegula", "again")]
    runs += [] if options.small else [("triton", "cold")]
    with tempfile.TemporaryDirectory() as caches:
        rows = {f"attention/{who}/{run}": partial(in_process, f"{caches}/{who}", who, size, run) for who, run in runs}
        harness.run_rows(options, rows, lambda record: ", ".join(f"{name}: {x}" for name, x in record.items()))


if __name__ == "__main__":
    main()
