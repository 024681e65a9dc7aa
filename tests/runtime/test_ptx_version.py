"""A kernel declares the least version of PTX that it needs, since an older driver or ptxas refuses any later one."""

import re
import shutil
import subprocess

import pytest

import tegula
import tegula.language as tl
from tegula.language.extra import libdevice

from .test_assembly import BF16, F16, F32, ROWS
from .test_targets import all_that_is_emulated

pytestmark = pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")


def compiled_for(target, kernel, *arguments, **options):
    with tegula.device(f"sim:{target}"):
        return kernel.warmup(*arguments, grid=(1,), **options)


def assert_is_least(compiled, tmp_path):
    """ptxas takes the text as it is, and refuses it with the version before."""
    ptx = compiled.asm["ptx"]
    version, target = re.match(r"\.version 8\.(\d)\n\.target (\w+)", ptx).groups()

    def takes(minor):
        (tmp_path / "kernel.ptx").write_text(ptx.replace(f"8.{version}", f"8.{minor}", 1))
        command = ["ptxas", "-O0", f"-arch={target}", "kernel.ptx"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0

    assert takes(version) and (version == "0" or not takes(int(version) - 1))


@pytest.mark.parametrize("name", ["sm_75", "sm_80", "sm_89", "sm_90", "sm_100"])
def test_conversions_and_atomics(name, tmp_path):
    assert_is_least(compiled_for(name, all_that_is_emulated, F32, F16, BF16, tl.int8), tmp_path)


@tegula.jit
def dot(A, B, C):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tl.atomic_add(C + at, tl.dot(tl.load(A + at), tl.load(B + at)))


@pytest.mark.parametrize("name", ["sm_89", "sm_90"])
@pytest.mark.parametrize("operands, result", [(F16, F32), (tl.float8e4nv, F32), (tl.int8, tl.int32)], ids=str)
def test_dots(name, operands, result, tmp_path):
    assert_is_least(compiled_for(name, dot, operands, operands, result), tmp_path)


@pytest.mark.parametrize("row", ROWS)
def test_the_benchmarks_need_only_the_oldest_driver(row):
    kernel, arguments, ((*tile, num_warps, num_stages), *_) = ROWS[row]
    compiled = compiled_for("sm_90", kernel, *arguments, *tile, num_warps=num_warps, num_stages=num_stages)
    if row == "grouped-descriptors":  # before 8.6, assemblers read the strides of a built map in other units
        assert compiled.asm["ptx"].startswith(".version 8.6\n")
        options = {"num_warps": num_warps, "num_stages": num_stages, "skip_passes": ("build-maps",)}
        compiled = compiled_for("sm_90", kernel, *arguments, *tile, **options)
    assert compiled.asm["ptx"].startswith(".version 8.0\n")


@pytest.mark.nvrtc
def test_libdevice(tmp_path):
    @tegula.jit
    def kernel(X):
        tl.store(X, libdevice.lgamma(libdevice.tan(tl.load(X))))

    assert_is_least(compiled_for("sm_90", kernel, tl.float64), tmp_path)


@tegula.jit
def inline(X, TEXT: tl.constexpr):
    declared: tl.constexpr = "{ .reg .b16 h; .reg .b32 r; .reg .f32 f; .reg .pred p; " + TEXT + "; mov.b32 $0, r; }"
    tl.store(X, tl.inline_asm_elementwise(declared, "=r,l", [X.to(tl.int64)], tl.int32, False, 1))


@pytest.mark.parametrize(
    "text",
    [
        "ld.shared.v2.b32 {r, r}, [r]",
        "cvt.rn.satfinite.e4m3x2.f32 h, f, f",
        "cvt.rn.satfinite.relu.bf16x2.f32 r, f, f",
        "@p red.global.add.v2.f32 [$1], {f, f}",
        "mov.u32 r,%aggr_smem_size",
        "multimem.st.relaxed.sys.global.b32 [$1], r",
        "multimem.ld_reduce.relaxed.sys.global.add.acc::f32.bf16x2 r, [$1]",
        "ld.mmio.relaxed.sys.global.u32 r, [$1]",
        "lop3.or.b32 r|p, r, r, r, 0x80, p",
        ".reg .b128 q; ld.global.b128 q, [$1]",
        ".reg .b128 q; ld.relaxed.sys.global.b128 q, [$1]",
        "fence.proxy.tensormap::generic.release.gpu",
    ],
)
def test_inline_ptx(text, tmp_path):
    assert_is_least(compiled_for("sm_90", inline, tl.int32, text), tmp_path)


OF_8_6 = "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [r], [$1], 16, [r]"


def test_inline_ptx_of_a_later_version_is_assembled_as_that():
    assert compiled_for("sm_90", inline, tl.int32, OF_8_6).asm["cubin"].startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("name", "text", "assembled_for"),
    [
        ("sm_100", ".reg .b8 b; cvt.rn.satfinite.e2m1x2.f32 b, f, f", "sm_100f"),
        ("sm_120", ".reg .b8 b; cvt.rn.satfinite.e2m1x2.f32 b, f, f", "sm_120f"),
        ("sm_100", "cvt.rs.bf16x2.f32 r, f, f, r", "sm_100a"),
    ],
)
def test_inline_ptx_may_use_blackwells_own_instructions(name, text, assembled_for):
    assert f"-arch {assembled_for} ".encode() in compiled_for(name, inline, tl.int32, text).asm["cubin"]


def test_inline_ptx_of_a_later_gpu_is_refused():
    with pytest.raises(tegula.errors.PTXASError, match=r"not supported on \.target 'sm_90a'"):
        compiled_for("sm_90", inline, tl.int32, "cvt.rs.bf16x2.f32 r, f, f, r").asm["cubin"]
