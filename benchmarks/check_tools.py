"""Checks on a GPU what the tools' tests cannot: an export's result and speed, `tegula profile`'s figures, an edit of
PTX, and Python lines in compute-sanitizer's report. It needs NumPy, a C compiler and the CUDA toolkit.

    python benchmarks/check_tools.py [export] [profile] [edit] [sanitizer]
"""

import ctypes
import json
import os
import re
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tegula
import tegula.language as tl

ROOT = Path(__file__).parents[1]
TOOLKIT = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
SIZE, LAUNCHES, ROUNDS, TURNS = 4096, 100, 5, 3
CONFIG = {"BM": 128, "BN": 256, "BK": 64, "num_warps": 8, "num_stages": 4}
driver = ctypes.CDLL(os.environ.get("TEGULA_CUDA_DRIVER", "libcuda.so.1"))


def run(*words, **settings):
    environment = {**os.environ, **{name: str(value) for name, value in settings.items()}}
    done = subprocess.run(list(map(str, words)), env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def must(*words, **settings):
    status, said = run(*words, **settings)
    if status != 0:
        sys.exit(f"{' '.join(map(str, words))} failed:\n{said}")
    return said


class Matrix:
    """On the GPU, with values like those of examples/export/main.c, since a product's power depends on them."""

    dtype = tl.bfloat16

    def __init__(self):
        wide = np.random.default_rng(0).integers(-4, 4, SIZE * SIZE, np.int8).astype(np.float32)
        bits, context, self.address = wide.view(np.uint16)[1::2].copy(), ctypes.c_void_p(), ctypes.c_uint64()
        failed = driver.cuInit(0) or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        failed = failed or driver.cuCtxSetCurrent(context)
        failed = failed or driver.cuMemAlloc_v2(ctypes.byref(self.address), ctypes.c_size_t(bits.nbytes))
        failed = failed or driver.cuMemcpyHtoD_v2(self.address, bits.ctypes, ctypes.c_size_t(bits.nbytes))
        assert not failed, f"CUDA error {failed}"

    def data_ptr(self):
        return self.address.value


def time_from_python():
    """The microseconds of a launch in each round, timed as the C program times it."""
    launch = runpy.run_path(str(ROOT / "examples/demo.py"))["matmul"][SIZE // CONFIG["BM"], SIZE // CONFIG["BN"]]
    arguments, times = (Matrix(), Matrix(), Matrix(), SIZE, SIZE, SIZE), []
    assert any("specialized" in note for note in launch(*arguments, **CONFIG).metadata.notes)
    for _ in range(ROUNDS):
        driver.cuCtxSynchronize()
        start = time.perf_counter()
        for _ in range(LAUNCHES):
            launch(*arguments, **CONFIG)
        driver.cuCtxSynchronize()
        times.append(1e6 * (time.perf_counter() - start) / LAUNCHES)
    return times


def check_export(folder):
    constants = ", ".join(f"{name}={value}" for name, value in CONFIG.items())
    words = ["-s", "*bf16:16, " * 3 + "i32:16, " * 3 + constants, "--export", "--grid", "cdiv(M, BM), cdiv(N, BN)"]
    must(sys.executable, "-m", "tegula", "compile", f"{ROOT}/examples/demo.py:matmul", *words, "-o", folder)
    library = re.search(r"/\S*/lib(cuda|mock)\.so\S*", Path("/proc/self/maps").read_text())[0]
    sources = [ROOT / "examples/export/main.c", folder / "matmul.c"]
    must("cc", "-O2", "-I", folder, "-I", TOOLKIT / "include", *sources, library, "-o", folder / "matmul")
    small, large = run(folder / "matmul", 272, 144, 208, 0), run(folder / "matmul", SIZE, SIZE, SIZE, 0)
    print(f"272x144x208 from C: {small[1].strip()}\n{SIZE}^3 from C: {large[1].splitlines()[0]}")
    # The GPU's clock drifts with its power and its other work, so the two take turns, and each counts its best round.
    in_c = in_python = float("inf")
    for _ in range(TURNS):
        said = run(folder / "matmul", SIZE, SIZE, SIZE, LAUNCHES)[1]
        in_c = min(in_c, *map(float, re.findall(r"([\d.]+) us", said)))
        in_python = min(in_python, *time_from_python())
    print(f"a launch: {in_c:.1f} us from C, {in_python:.1f} us from Python")
    return small[0] == large[0] == 0 and "/fast" in large[1] and in_c < 1.03 * in_python


def check_profile(folder):
    said = must(sys.executable, "-m", "tegula", "profile", "--trace", folder / "trace.json", __file__, "--time")
    print(said, end="")
    launches = [
        each for each in json.loads((folder / "trace.json").read_text())["traceEvents"] if each["name"] == "matmul"
    ]
    by_events, by_clock = statistics.mean(each["dur"] for each in launches), float(said.split()[0])
    print(f"a launch: {by_events:.1f} us in the profile, {by_clock:.1f} us by the clock")
    is_counted = launches[0]["args"]["operations"] == 2 * SIZE**3 and len(launches) == ROUNDS * LAUNCHES + 1
    return is_counted and abs(by_events / by_clock - 1) < 0.1


@tegula.jit
def mark(Out, offset):
    tl.store(Out + offset, 1000)  # the line to be named


def marked(offset):
    out = np.zeros(1, np.int32)
    with tegula.device("cuda"):
        mark[(1,)](out, offset)
    return out[0]


def check_edit(folder):
    before = must(sys.executable, __file__, "--mark", 0, TEGULA_DUMP_DIR=folder)
    [ptx] = folder.glob("mark-*.ptx")
    heading, body = ptx.read_text().split("\n", 1)
    ptx.write_text(f"{heading}\n{body.replace('1000', '7')}")
    after = must(sys.executable, __file__, "--mark", 0, TEGULA_OVERRIDE_DIR=folder)
    print(before + after, end="")
    return before.startswith("1000\n") and after.startswith("7\n")


def check_sanitizer(folder):
    sanitizer = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:{TOOLKIT}/bin")
    if not sanitizer:
        print("there is no compute-sanitizer")
        return False
    _, said = run(sanitizer, "--show-backtrace", "device", sys.executable, __file__, "--mark", 2**24)
    print(*said.splitlines()[:6], sep="\n")
    return f"check_tools.py:{mark.fn.__code__.co_firstlineno + 2}" in said


CHECKS = {"export": check_export, "profile": check_profile, "edit": check_edit, "sanitizer": check_sanitizer}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--time"]:
        print(f"{statistics.mean(time_from_python()):.1f} us")
    elif sys.argv[1:2] == ["--mark"]:
        print(marked(int(sys.argv[2])))
    else:
        passed = []
        for name in sys.argv[1:] or CHECKS:
            with tempfile.TemporaryDirectory() as folder:
                passed.append(CHECKS[name](Path(folder)))
            print(f"== {name}: {'ok' if passed[-1] else 'FAILED'}\n", flush=True)
        sys.exit(not all(passed))
