"""NVIDIA's programs, wherever they are installed."""

import functools
import os
import sys

from tegula import _core
from tegula.errors import PTXASError


@functools.cache
def tool_folders() -> list[str]:
    """Where Python packages keep ptxas and NVRTC."""
    inside = ("nvidia/cu13/bin", "nvidia/cuda_nvcc/bin", "torch/bin", "nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib")
    return [f"{entry}/{folder}" for folder in inside for entry in sys.path if entry.endswith("-packages")]


def find_ptxas() -> str | None:
    return _core.setting("PTXAS_PATH") or _core.find_ptxas(tool_folders())


def disassemble(cubin: bytes, *flags: str) -> str:
    import shutil
    import subprocess
    import tempfile

    folders = [os.environ.get("PATH", ""), "/usr/local/cuda/bin", *tool_folders()]
    tool = shutil.which("nvdisasm", path=os.pathsep.join(folders))
    if tool is None:
        raise PTXASError("cannot find nvdisasm\nhelp: install the CUDA toolkit or the package nvidia-cuda-nvdisasm")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        done = subprocess.run([tool, "--print-code", *flags, file.name], capture_output=True, text=True)
    if done.returncode:
        raise PTXASError(f"{tool} fails: {done.stderr.strip()}\nhelp: it must be no older than ptxas")
    return done.stdout
