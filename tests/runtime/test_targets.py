"""Each target's code: that ptxas takes it, and what the main loop of a product looks like without wgmma."""

import re
import shutil

import pytest

import tegula
import tegula.language as tl
from tegula import sim
from tegula.errors import PTXASError

from .test_assembly import BF16, F16, F32, ROWS, kernels, product

pytestmark = pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")

TARGETS = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_100", "sm_120"]
ROW_WISE = {
    "add": (kernels.add, [F32, F32, F32, 1 << 26, 1024]),
    "swiglu": (kernels.swiglu, [BF16, BF16, BF16, 1 << 26, 1024]),
    "softmax": (kernels.softmax, [BF16, BF16, 781, 1024]),
    "cumsum": (kernels.row_cumsum, [F32, F32, 4096, 4096]),
    "logsumexp": (kernels.logsumexp, [BF16, F32, 50257, 4096]),
    "layer-norm": (kernels.layer_norm, [BF16] * 4 + [5120, 1e-5, 8192]),
    "transpose": (kernels.transpose, [BF16, BF16, 8192, 8192, 64]),
    "column-sum": (kernels.column_sum, [BF16, F32, 32768, 4096, 512, 32, 128]),
}


def assemble(target, kernel, *arguments, **options):
    with tegula.device(f"sim:{target}"):
        compiled = kernel.warmup(*arguments, grid=(1,), **options)
    assert f".target {target}\n" in compiled.asm["ptx"] and compiled.n_regs > 0
    return compiled


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("row", [*ROW_WISE, *ROWS])
def test_ptxas_takes_the_benchmarks(row, target):
    """A product takes the first of its configurations that fits in the target's shared memory."""
    if row in ROW_WISE:
        kernel, arguments = ROW_WISE[row]
        assemble(target, kernel, *arguments)
        return
    kernel, arguments, configs = ROWS[row]
    for *tile, num_warps, num_stages in configs:
        try:
            assemble(target, kernel, *arguments, *tile, num_warps=num_warps, num_stages=num_stages)
            return
        except tegula.errors.OutOfResources:
            if (*tile, num_warps, num_stages) == configs[-1]:
                raise


@tegula.jit
def all_that_is_emulated(Wide, Halves, Brains, Bytes):
    i = tl.arange(0, 256)
    x, h, b = tl.load(Wide + i), tl.load(Halves + i), tl.load(Brains + i)
    for dtype in tl.tuple((tl.float8e4nv, tl.float8e5)):
        x += x.to(dtype).to(tl.float32) + h.to(dtype).to(tl.float32)
    x += x.to(tl.float8e5, fp_downcast_rounding="rtz").to(tl.float32)
    b += x.to(tl.bfloat16, fp_downcast_rounding="rtz") - i.to(tl.bfloat16) * x.to(tl.float64).to(tl.bfloat16)
    b = tl.where(b < -b, tl.abs(b), tl.fma(b, b, b) * b)
    tl.atomic_add(Wide + i, tl.maximum(x, -x, propagate_nan=tl.PropagateNan.ALL))
    tl.atomic_add(Halves + i, tl.minimum(h, -h, propagate_nan=tl.PropagateNan.ALL))
    tl.atomic_add(Brains + i, tl.maximum(b, -b))
    tl.store(Bytes, tl.sum(tl.load(Bytes + i).to(tl.int32)))


@pytest.mark.parametrize("name", TARGETS)
def test_ptxas_takes_the_emulations(name):
    assemble(name, all_that_is_emulated, F32, F16, BF16, tl.int8)


@pytest.mark.parametrize("tile, num_warps", [((128, 256, 64), 8), ((128, 128, 64), 4)])
def test_the_main_loop_of_a_product_on_sm_80(tile, num_warps):
    compiled = assemble("sm_80", kernels.matmul, *product(F16, F16, 4096, 4096, 4096), *tile, num_warps=num_warps)
    loop = compiled.asm["ptx"].split("nounroll")[-1].partition("bra")[0]
    letters = {"bar.sync": "B", "ldmatrix": "l", "mma.sync": "m", "cp.async.cg": "c", "ld.shared": "?"}
    order = "".join(letters[word] for word in re.findall("|".join(map(re.escape, letters)), loop))
    assert re.fullmatch("Bl{8}m{32}c+(l{8}m{32}){3}", order)
    assert compiled.n_spills == 0


@pytest.mark.parametrize(
    "instruction, least",
    [("min.NaN.f32 %r0, %r0, %r0", 80), ("cvt.rn.f16x2.e4m3x2 %r0, %h0", 89), ("add.bf16 %h0, %h0, %h0", 90)],
)
def test_the_simulator_refuses_what_the_target_lacks(instruction, least):
    def module(capability):
        body = f".reg .b32 %r<1>; .reg .b16 %h<1>; {instruction}; ret;"
        return sim.Module(f".version 8.4\n.target sm_{capability}\n.address_size 64\n.visible .entry f() {{ {body} }}")

    module(least)
    with pytest.raises(PTXASError, match=f"needs sm_{least}, but the PTX is for sm_75"):
        module(75)
