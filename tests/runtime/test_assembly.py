"""Assembles the benchmarks' products at their real sizes, where ptxas must have nothing to say about wgmma.

Its C75xx messages mean that it serialized the asynchronous dots or added waits, which no result would show.
"""

import re

import numpy as np
import pytest

import tegula.language as tl
from tegula.errors import PTXASError
from tegula.tools.tensor_descriptor import TensorDescriptor

from .. import benchmarks

kernels, other = benchmarks.load("kernels"), benchmarks.load("other_kernels")
F16, BF16, F32, I32 = tl.float16, tl.bfloat16, tl.float32, tl.int32

# The tile's extents, then warps and stages.
LARGE = [(128, 256, 64, 8, 3), (128, 256, 64, 8, 4), (128, 128, 64, 4, 3)]
BYTE = [(128, 256, 128, 8, 3), (128, 128, 128, 4, 3)]
WORD = [(128, 256, 32, 8, 4), (128, 128, 32, 4, 3)]
SMALL = [(128, 64, 128, 4, 4), (64, 128, 128, 4, 4), (64, 64, 128, 4, 5)]
PERSISTENT = [(128, 256, 64, False, 8, 3), (128, 128, 64, False, 4, 5), (128, 256, 64, True, 4, 3)]
ATTENTION = [(128, 128, 8, 3), (128, 64, 8, 3), (64, 64, 4, 3)]
OTHER_PRODUCT = [(128, 256, 64, 8, 3), (128, 128, 64, 4, 4)]
GROUPED_ORDER = [(128, 256, 64, 8, 8, 3), (128, 128, 64, 8, 4, 4)]


def product(operand, result, m, n, k, b_by_column=True):
    return [operand, operand, result, m, n, k, k, 1, *((1, k) if b_by_column else (n, 1))]


def views(*heights):
    return [TensorDescriptor(np.empty(8, np.float16), [1 << 18, 128], [128, 1], [rows, 128]) for rows in heights]


# A kernel, its arguments up to the tile's extents, and its configurations.
ROWS = {
    "row-b": (kernels.matmul, product(F16, F16, 4096, 4096, 4096, False), LARGE),
    "one-warpgroup": (kernels.matmul, product(F16, F16, 4096, 4096, 4096), [(64, 256, 32, 4, 3)]),
    "wrapped": (kernels.matmul_wrapped, product(F16, F16, 4096, 4096, 4096), LARGE[1:]),
    "bf16": (kernels.matmul, product(BF16, BF16, 8192, 8192, 8192), LARGE[1:]),
    "ragged": (kernels.matmul, product(BF16, BF16, 5000, 5000, 5000), LARGE[1:]),
    "deep": (kernels.matmul, product(F16, F16, 800, 800, 60000), SMALL),
    "fp8": (kernels.matmul, product(tl.float8e4nv, BF16, 8192, 8192, 8192), BYTE),
    "int8": (kernels.matmul, product(tl.int8, I32, 8192, 8192, 8192), BYTE),
    "tf32": (kernels.matmul, product(F32, F32, 4096, 4096, 4096), WORD),
    "persistent": (kernels.matmul_persistent, [BF16] * 3 + [4096] * 3, PERSISTENT),
    "d64": (kernels.attention, [F16] * 4 + [F32, 4096, 0.125, 64, False], ATTENTION),
    "d128": (kernels.attention, [F16] * 4 + [F32, 4096, 0.088, 128, False], ATTENTION),
    "d96": (kernels.attention, [F16] * 4 + [F32, 4096, 0.102, 96, False], ATTENTION[::2]),
    "odd": (kernels.matmul, product(BF16, BF16, 4096, 4096, 4096), [(128, 192, 64, 8, 4)]),
    "causal": (kernels.attention, [F16] * 4 + [F32, 4096, 0.088, 128, True], ATTENTION),
    "descriptors": (kernels.attention_descriptors, [*views(128, 128, 128, 128), 4096, 0.088, 128], ATTENTION[:1]),
    "grad-kv": (
        kernels.attention_grad_kv,
        [F16] * 4 + [F32, F32, F16, F16, 4096, 0.088, 128],
        [(64, 128, 8, 3), (32, 128, 8, 4), (64, 64, 4, 2)],
    ),
    "linear": (kernels.linear_attention, [BF16] * 4 + [I32, 32, 128], [(64, 64, 4, 3), (64, 128, 8, 3)]),
    "classic": (other.classic_matmul, product(F16, F16, 4100, 3920, 4000, False) + [3920, 1], GROUPED_ORDER),
    "blocks": (other.block_pointer_matmul, product(BF16, BF16, 4096, 4096, 4096, False) + [4096, 1], GROUPED_ORDER),
    "gelu": (
        other.batched_linear_gelu,
        [BF16] * 4 + [1024, 2048, 1024, 1 << 20, 1024, 1] + [1 << 21, 2048, 1] * 2,
        OTHER_PRODUCT,
    ),
    "grouped": (other.grouped_matmul, [tl.int64, I32, 8], OTHER_PRODUCT),
    "grouped-descriptors": (other.grouped_descriptor_matmul, [tl.int64, I32, I32, 8], OTHER_PRODUCT),
    "int4": (
        other.int4_matmul,
        [F16, I32, F16, I32, F16, 2048, 4096, 4096, 4096, 4096, 4096, 512, 4096, 128],
        [(256, 128, 64, 8, 3), (128, 128, 64, 4, 3)],
    ),
    "gqa": (
        other.grouped_query_attention,
        [BF16] * 4 + [0.088] + [n for h in (32, 8, 8, 32) for n in (3001 * h * 128, 128, h * 128)]
        + [32, 4, 3001, 3001, 128, True],
        ATTENTION[::2],
    ),
    "routed": (other.routed_matmul, [BF16] * 3 + [I32, I32, 8000, 4096, 2048], OTHER_PRODUCT),
    "paged": (other.paged_attention, [BF16] * 4 + [I32, 2048, 4000, 250, 0.088, 128, 16], ATTENTION[::2]),
    "varlen": (other.varlen_attention, [F16] * 4 + [I32, 0.088] + [2048, 128] * 4 + [128], ATTENTION[::2]),
}  # fmt: skip


@pytest.mark.parametrize(
    "row, config",
    [pytest.param(row, c, id="-".join(map(str, (row, *c)))) for row, (_, _, configs) in ROWS.items() for c in configs],
)
def test_dots_stay_asynchronous(row, config, monkeypatch):
    monkeypatch.setenv("TEGULA_DEVICE", "sim:sm_90")
    (kernel, arguments, _), (*tile, num_warps, num_stages) = ROWS[row], config
    compiled = kernel.warmup(*arguments, *tile, grid=(1,), num_warps=num_warps, num_stages=num_stages)
    assert "wgmma.mma_async" in compiled.asm["ptx"]
    try:
        report = compiled.report
    except PTXASError as error:
        if "cannot find ptxas" in str(error):
            pytest.skip("needs ptxas")
        raise
    assert "registers" in report
    assert not re.findall(r".*\bC75\d\d\b.*", report)


def test_a_result_does_not_wait_in_registers_that_the_loop_needs(monkeypatch):
    monkeypatch.setenv("TEGULA_DEVICE", "sim:sm_90")
    kernel, arguments, _ = ROWS["int4"]
    compiled = kernel.warmup(*arguments, 256, 128, 64, grid=(1,), num_warps=8, skip_passes=("load-by-producer",))
    assert not any("under the next tile" in note for note in compiled.metadata.notes)
