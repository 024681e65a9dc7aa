"""NVIDIA's maths library: the host's stand-ins, and NVRTC's routines once they are inlined."""

import glob
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.language.extra import libdevice
from tegula.runtime.toolkit import tool_folders

from .arrays import blank, check, f32, f64, i32, i64, rng, whole
from .cases import cases
from .libdevice_reference import arguments_for, numpy_type, reference, tolerance
from .tiles import read, write

pytestmark = pytest.mark.nvrtc


@tegula.jit
def call(X, Y, Out, FUNCTION: tl.constexpr, N: tl.constexpr):
    if Y is None:
        write(Out, FUNCTION(read(X, (N,))))
    else:
        write(Out, FUNCTION(read(X, (N,)), read(Y, (N,))))


def called(name, dtype, x, y=None):
    out = blank(x.size, dtype)
    call[(1,)](x, y, out, getattr(libdevice, name), x.size)
    return out


@tegula.jit
def call_each(FUNCTIONS: tl.constexpr, operands, outs, N: tl.constexpr):
    for i in tl.static_range(len(FUNCTIONS)):
        write(outs[i], FUNCTIONS[i](*[read(X, (N,)) for X in operands[i]]))


FORMS = [(name, form) for name, forms in libdevice.FORMS.items() for form in forms]
GROUPS = 12


def check_forms(chosen):
    names, forms = zip(*chosen)
    operands = tuple(arguments_for(name, form, 32) for name, form in chosen)
    outs = tuple(blank(32, numpy_type(form.result)) for form in forms)
    compiled = call_each[(1,)](tuple(getattr(libdevice, name) for name in names), operands, outs, 32, num_warps=1)
    for name, form, given, out in zip(names, forms, operands, outs):
        check(out, reference(name, given, out.dtype), tolerance(name, out.dtype), form.symbol)
    return compiled


@pytest.mark.parametrize("group", range(GROUPS))
def test_every_form_of_every_function(group, device):
    if device == "cpu":  # where one function that the host lacks would send all the others to `sim`
        for one in FORMS[group::GROUPS]:
            check_forms([one])
        return
    compiled = check_forms(FORMS[group::GROUPS])
    assert not re.search(r"\bcall\b|\.func", compiled.asm["ptx"])
    if shutil.which("ptxas"):
        assert compiled.asm["cubin"]


@tegula.jit
def waves(X, Out, n):
    x = read(X, (256,))
    total = tl.sin(x)
    for _ in range(n):
        total += tl.cos(x) + tl.map_elementwise(lambda y: libdevice.tan(y) if y < 0 else tl.sin(y), x)
    write(Out, total)


def test_routines_that_share_tables_and_callees_meet_in_one_kernel():
    x, out = rng.uniform(-1, 1, 256) * 10.0 ** rng.integers(0, 300, 256), blank(256, f64)
    waves[(1,)](x, out, 2)
    check(out, np.sin(x) + 2 * (np.cos(x) + np.where(x < 0, np.tan(x), np.sin(x))), 1e-13)


SCRIPT = """
import numpy as np, tegula, tegula.language as tl

@tegula.jit
def kernel(X):
    tl.store(X, tl.extra.libdevice.expm1(tl.load(X)))

x = np.ones(1)
kernel[(1,)](x, num_warps=WARPS)
print(x[0], *{line.split()[-1] for line in open("/proc/self/maps") if "libnvrtc" in line})
"""


@pytest.mark.devices("sim")
def test_the_disk_keeps_a_routine_and_nvrtc_is_named_when_it_is_missed(tmp_path, monkeypatch):
    def run(warps):
        (tmp_path / "script.py").write_text(SCRIPT.replace("WARPS", str(warps)))
        done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, check=False)
        return done.stdout + done.stderr

    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path))
    for packaged in (path for folder in tool_folders() for path in glob.glob(f"{folder}/libnvrtc.so.*")):
        monkeypatch.setenv("TEGULA_NVRTC_PATH", packaged)
    result, *libraries = run(1).split()
    assert result.startswith("1.71828")
    assert len(set(map(os.path.dirname, libraries))) == 1  # a package's NVRTC needs no file of the toolkit
    monkeypatch.setenv("TEGULA_NVRTC_PATH", str(tmp_path / "absent.so"))
    assert run(2).startswith("1.71828")
    (stored,) = (tmp_path / "libdevice").iterdir()
    stored.write_text(stored.read_text()[:-200])
    report = run(4)
    assert "script.py:6:17: error: cannot get libdevice's __nv_expm1: cannot open NVRTC" in report
    assert "nvidia-cuda-nvrtc" in report


@cases(dtype=[f32, f64])
def test_exact_functions(dtype):
    x = np.array([0.5, -1.5, 2.5, 1e10, -0.0, np.inf, -np.inf, np.nan], dtype)
    check(called("isnan", np.bool_, x), np.isnan(x))
    check(called("isinf", np.bool_, x), np.isinf(x))
    check(called("signbit", i32, x[:4]) != 0, [0, 1, 0, 0])
    check(called("llrint", i64, x[:4]), [0, -2, 2, 10**10])
    check(called("llround", i64, x[:4]), [1, -2, 3, 10**10])
    check(called("ilogb", i32, x), [-1, 0, 1, 33, -(2**31), 2**31 - 1, 2**31 - 1, -(2**31)])
    check(called("nextafter", dtype, x[:4], -x[:4]), np.nextafter(x[:4], -x[:4]))
    check(called("ldexp", dtype, x, np.arange(-4, 4, dtype=i32)), np.ldexp(x, np.arange(-4, 4, dtype=i32)))


def test_bit_counts():
    x = whole(64, i32, -300, 300) << whole(64, i32, 0, 20)
    x[0] = 0
    words = [value % 2**32 for value in x.tolist()]
    check(called("popc", i32, x), [word.bit_count() for word in words])
    check(called("clz", i32, x), [32 - word.bit_length() for word in words])
    check(called("ffs", i32, x), [(word & -word).bit_length() for word in words])
