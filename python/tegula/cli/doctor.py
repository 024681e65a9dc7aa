"""Says which driver, GPUs, assembler and NVRTC Tegula finds, and how to get what is missing.

It then runs a small kernel on each executor, and fails if one gives a wrong result.
"""

import argparse
import array
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tegula
import tegula.language as tl
from tegula import _core, figures
from tegula.errors import TegulaError
from tegula.runtime.toolkit import find_ptxas, tool_folders


class _Finding(NamedTuple):
    subject: str
    state: str  # "ok", "missing" or "failed"
    text: str
    advice: str = ""


def _cause(error: Exception) -> str:
    return str(error).splitlines()[0].partition("error: ")[2] or str(error)


def _driver() -> Iterator[_Finding]:
    try:
        version = _core.driver_version()
    except TegulaError as error:
        advice = "install NVIDIA's driver, or give the container a GPU; until then, kernels run on cpu and sim"
        yield _Finding("driver", "missing", _cause(error), advice)
        return
    yield _Finding("driver", "ok", f"for CUDA up to {version // 1000}.{version % 1000 // 10}")
    if not tegula.gpu_count():
        yield _Finding("GPU", "missing", "the driver reports none", "check `nvidia-smi` and CUDA_VISIBLE_DEVICES")
    for ordinal in range(tegula.gpu_count()):
        gpu = json.loads(_core.describe_gpu(ordinal))
        text = f"{gpu['name']}, sm_{gpu['capability']}, {gpu['multiprocessors']} multiprocessors"
        yield _Finding(f"GPU {ordinal}", "ok", text)


def _assembler() -> Iterator[_Finding]:
    ptxas = find_ptxas()
    if not ptxas:
        advice = "`pip install nvidia-cuda-nvcc`, or set TEGULA_PTXAS_PATH. Only exports and cubins need it"
        yield _Finding("assembler", "missing", "no ptxas, so the driver assembles kernels", advice)
        return
    try:
        said = subprocess.run([ptxas, "--version"], capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        yield _Finding("assembler", "failed", f"{ptxas} does not run: {error}", "correct or unset TEGULA_PTXAS_PATH")
        return
    release = re.search(r"release ([\d.]+)", said)
    yield _Finding("assembler", "ok", f"ptxas {release[1] if release else 'of unknown version'}, {ptxas}")


def _nvrtc() -> Iterator[_Finding]:
    try:
        file, version = _core.find_nvrtc(_core.setting("NVRTC_PATH"), tool_folders())
    except TegulaError as error:
        advice = (
            "`pip install nvidia-cuda-nvrtc`, or set TEGULA_NVRTC_PATH. Only fp64 maths and most of libdevice need it"
        )
        yield _Finding("NVRTC", "missing", _cause(error), advice)
    else:
        yield _Finding("NVRTC", "ok", f"{version}, {file}")


def _cache() -> Iterator[_Finding]:
    folder = _core.cache_folder()
    if not os.access(folder, os.W_OK):
        yield _Finding(
            "cache", "missing", f"{folder} cannot be written", "set TEGULA_CACHE_DIR, so that runs start sooner"
        )
        return
    used = sum(size for _, size, _ in _core.cache_entries(folder))
    yield _Finding("cache", "ok", f"{folder}, {figures.size(used)} of {figures.size(_core.cache_limit())}")


@tegula.jit
def _squares(Out: Any) -> None:
    i = tl.arange(0, 256)
    tl.store(Out + i, i * i)


def _executors() -> Iterator[_Finding]:
    for device in ("cpu", "sim", *(f"cuda:{ordinal}" for ordinal in range(tegula.gpu_count()))):
        out = array.array("i", [0] * 256)
        try:
            with tegula.device(device):
                _squares[(1,)](out)
        except TegulaError as error:
            yield _Finding(device, "failed", _cause(error))
            continue
        is_right = list(out) == [i * i for i in range(len(out))]
        yield _Finding(device, *(("ok", "runs a kernel") if is_right else ("failed", "gives a wrong result")))


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    parser.parse_args(words)
    print(f"Tegula {tegula.__version__} on Python {platform.python_version()}, {os.path.dirname(tegula.__file__)}")
    checks: list[Callable[[], Iterator[_Finding]]] = [_driver, _assembler, _nvrtc, _executors, _cache]
    findings = [finding for check in checks for finding in check()]
    for subject, state, text, advice in findings:
        print(f"  {state:8}{subject:11}{text}" + (f"\n{'':21}help: {advice}" if advice else ""))
    if any(finding.state == "failed" for finding in findings):
        sys.exit(1)
