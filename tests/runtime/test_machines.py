"""Other drivers, GPUs and assemblers. Each case is a process with `mock_driver.cpp` for a driver."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.runtime.mock import mock_driver
from tests.tools.commands import ROOT

PREAMBLE = """
import ctypes, os
import tegula, tegula.language as tl
from tegula.runtime import toolkit
from tests.runtime.with_mock_driver import OnGpu, make_scale, mock

@tegula.jit
def product(A, B, C, K):
    m, n, k = tl.arange(0, 128), tl.arange(0, 256), tl.arange(0, 64)
    acc = tl.zeros((128, 256), tl.float32)
    for at in range(0, K, 64):
        a = tl.load(A + m[:, None] * K + (at + k)[None, :])
        acc = tl.dot(a, tl.load(B + (at + k)[:, None] * 256 + n[None, :]), acc)
    tl.store(C + m[:, None] * 256 + n[None, :], acc.to(tl.float16))

def multiply(dtype=tl.float16):
    a, c = tegula.reinterpret(OnGpu(), dtype), tegula.reinterpret(OnGpu(), tl.float16)
    return product[(1,)](a, a, c, 512, num_warps=8)

def scale():
    return make_scale()[(1,)](OnGpu(), OnGpu(), 50, 1.0)
"""


@pytest.fixture
def machine(tmp_path):
    """Runs Python there. Its ptxas are stand-ins that claim these releases, and that log what they assemble."""

    def run(*words, driver=13000, capability=90, releases=(), **settings):
        folders = [tmp_path / release for release in releases]
        for folder in folders:
            major, minor = map(int, folder.name.split("."))
            folder.mkdir(exist_ok=True)
            (folder / "ptxas").write_text(
                f"""#!/bin/sh
                [ "$1" = --version ] && echo "Cuda compilation tools, release {folder.name}, V0" && exit
                version=$(head -1 "$4" | tr -dc 0-9)
                [ $version -gt {major - 4}{minor} ] && echo "fatal   : Unsupported .version" && exit 1
                echo "assembled by {folder.name}"
                exec {shutil.which("ptxas") or pytest.skip("needs ptxas")} "$@"
                """
            )
            (folder / "ptxas").chmod(0o700)
        environment = {
            **{name: value for name, value in os.environ.items() if name not in ("CUDA_HOME", "CUDA_PATH")},
            **{f"TEGULA_{name.upper()}": str(value) for name, value in settings.items()},
            "PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"]]),
            "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")]),
            "TEGULA_CUDA_DRIVER": str(mock_driver()),
            "TEGULA_CACHE_DIR": str(tmp_path / "cache"),
            "MOCK_VERSION": str(driver),
            "MOCK_CAPABILITY": str(capability),
        }
        if words[0] != "-m":
            (tmp_path / "script.py").write_text(PREAMBLE + words[0])
            words = (tmp_path / "script.py",)
        done = subprocess.run([sys.executable, *words], env=environment, capture_output=True, text=True)
        return done.stdout + done.stderr

    return run


def test_questions_and_compiling_make_no_context(machine):
    script = """
from tegula.compat.driver import driver
active = driver.active
active.get_current_target(), active.get_current_stream(), active.utils.get_device_properties(1)
with tegula.device("cuda:1"):
    compiled = make_scale().warmup(tl.float32, tl.float32, 50, 1.0, grid=(1,))
assert compiled.device == "cuda:1" and compiled.metadata
assert compiled.asm["cubin"] and compiled.n_regs and compiled.report
print([mock.mock_has_primary_context(gpu) for gpu in (0, 1)])
make_scale()[(1,)](OnGpu(1), OnGpu(1), 50, 1.0)
print([mock.mock_has_primary_context(gpu) for gpu in (0, 1)])
"""
    assert machine(script, releases=["13.0"]) == "[0, 0]\n[0, 1]\n"


def test_the_oldest_driver_assembles_a_product_with_tma(machine):
    script = "compiled = multiply(); print(compiled.report, 'cp.async.bulk' in compiled.asm['ptx'])"
    assert machine(script, driver=12000, assembler="driver") == "assembled by the mock True\n"


GROUPED = """
from tests.runtime.test_assembly import ROWS
kernel, types, ((*tile, num_warps, num_stages), *_) = ROWS["grouped-descriptors"]
arguments = [tegula.reinterpret(OnGpu(), each) if isinstance(each, tl.dtype) else each for each in types]
options = {"num_warps": num_warps, "num_stages": num_stages}
warm = kernel.warmup(*arguments, *tile, grid=(1,), **options)
warm._load()
print(warm.asm["ptx"].split()[1], warm.n_regs > 0, kernel[(1,)](*arguments, *tile, **options).last_variant)
"""


@pytest.mark.parametrize(
    ("driver", "release", "assembler", "builds"),
    [
        (12000, "12.0", "", False),
        (12000, "13.0", "", False),
        (12000, "12.8", "driver", False),
        (13000, "12.4", "ptxas", False),
        (12000, "12.8", "", True),
        (13000, "12.4", "", True),
    ],
)
def test_maps_are_built_only_if_some_assembler_takes_that(machine, tmp_path, driver, release, assembler, builds):
    ptxas = tmp_path / release / "ptxas"
    said = machine(GROUPED, driver=driver, releases=[release], ptxas_path=ptxas, assembler=assembler)
    assert said == ("8.6 True fast\n" if builds else "8.0 True without_build-maps\n")


# It refuses each cubin, and stands in with that for the PTX that it takes next.
ONLY_PTX_8_0 = """
#undef cuModuleLoadDataEx
#include <cuda.h>
#include <string.h>
CUresult old_load(CUmodule* module, const void* image, unsigned count, CUjit_option* options, void** values) {
  static const void* cubin;
  if (memcmp(image, "\\177ELF", 4) == 0) return cubin = image, CUDA_ERROR_INVALID_IMAGE;
  if (memcmp(image, ".version 8.0", 12) != 0) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  return cuModuleLoadDataEx(module, cubin, count, options, values);
}
"""
EXPORTED = """
import pathlib
from tegula.export import export
from tests.runtime.test_assembly import ROWS
from tests.tools.with_mock_driver import library_of, loaded
signature = "*i64:16, *i32:16, *i32:16, i32, 128, 128, 64"
made = export(ROWS["grouped-descriptors"][0], [signature], ["sm_90"], "1", "grouped")
folder = pathlib.Path(__file__).parent
library = library_of(made, folder, folder / "old.c", "-DcuModuleLoadDataEx=old_load")
kernel, error = loaded(library, "grouped")
library.grouped_variant.restype = ctypes.c_char_p
print(error, made.variants[0], library.grouped_variant(kernel, *[ctypes.c_uint64(4096)] * 3, 8).decode())
"""


@pytest.mark.parametrize(("release", "first"), [("12.0", "without_build-maps"), ("13.0", "fast")])
def test_an_export_that_would_build_maps_runs_on_the_oldest_driver(machine, tmp_path, release, first):
    (tmp_path / "old.c").write_text(ONLY_PTX_8_0)
    said = machine(EXPORTED, driver=12000, releases=[release], ptxas_path=tmp_path / release / "ptxas")
    assert said == f"0 sm_90/0/{first} sm_90/0/without_build-maps\n"


def test_each_ptxas_that_suits_the_driver_is_tried_and_dated_ones_late(machine):
    script = """
from tests.runtime.test_ptx_version import OF_8_6, inline
for compiled in (inline[(1,)](OnGpu(), OF_8_6), scale()): print(compiled.report.splitlines()[0])
"""
    said = machine(script, driver=12020, releases=["13.0", "12.2", "12.4", "12.8"])
    assert said == "assembled by 12.8\nassembled by 12.4\n"


def test_the_next_ptxas_follows_one_whose_code_the_driver_refuses(machine):
    script = """
ctypes.c_int.in_dll(mock, "mock_refuses_cubins").value = 1
for _ in range(2): print(scale().report.splitlines()[0])
"""
    assert machine(script, releases=["13.0", "12.8"]) == "assembled by 12.8\n" * 2


def test_a_kernel_that_nothing_can_assemble_names_the_package_for_the_driver(machine, tmp_path):
    old = {"driver": 12020, "capability": 89, "releases": ["12.2", "13.0"]}
    said = machine("multiply(tl.float8e4nv)", **old, ptxas_path=tmp_path / "12.2/ptxas")
    assert "needs a later ptxas" in said and "nvidia-cuda-nvcc-cu12" in said
    script = 'ctypes.c_int.in_dll(mock, "mock_refuses_cubins").value = 1; multiply(tl.float8e4nv)'
    said = machine(script, **old, ptxas_path=tmp_path / "13.0/ptxas")
    assert "is too new for this driver" in said and "nvidia-cuda-nvcc-cu12" in said


def test_a_ptxas_is_found_in_any_folder_of_packages(machine, tmp_path):
    (tmp_path / "triton/backends/nvidia/bin").mkdir(parents=True)
    assert str(tmp_path / "triton/backends/nvidia/bin") in machine("print(toolkit.tool_folders())")


def test_stages_fit_the_gpu_and_not_the_target_whose_code_it_runs(machine):
    script = "print(multiply().metadata.shared)"
    roomy, tight = (int(machine(script, capability=cc, target="sm_80", assembler="driver")) for cc in (90, 89))
    assert tight <= 99 * 1024 < roomy


def test_doctor_names_a_driver_that_is_too_old(machine):
    said = machine("-m", "tegula", "doctor", driver=11080)
    assert "failed  driver     the driver is for CUDA 11.8" in said and "help: install driver 525 or later" in said


@pytest.mark.parametrize(
    "release, finding",
    [
        ("13.0", "makes code that this driver cannot load"),
        ("11.8", "is older than 12.0"),
        ("12.2", "fp8 dots on sm_89"),
    ],
)
def test_doctor_names_a_ptxas_that_will_not_do(machine, tmp_path, release, finding):
    chosen = tmp_path / release / "ptxas"
    said = machine("-m", "tegula", "doctor", driver=12020, releases=[release], ptxas_path=chosen)
    assert finding in said and "help: `pip install nvidia-cuda-nvcc-cu12`" in said


def test_doctor_gives_the_whole_cause_of_a_failure(machine, tmp_path):
    chosen = tmp_path / "11.8/ptxas"
    said = machine("-m", "tegula", "doctor", releases=["11.8"], ptxas_path=chosen, assembler="ptxas")
    assert f"{chosen} failed: fatal   : Unsupported .version\n" in said and "help: this kernel needs a later" in said
