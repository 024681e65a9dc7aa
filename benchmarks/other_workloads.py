"""The rows of other_kernels.py. Their references are computed in fp32 or tf32, which holds the inputs exactly."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import other_kernels as kernels
import torch
import torch.nn.functional as F
import triton
import workloads
from torch.nn.attention import SDPBackend, sdpa_kernel
from workloads import BF16, FP16, Config, Workload, random, tiles

PRODUCT = tiles("BLOCK_M BLOCK_N BLOCK_K", (128, 256, 64, 8, 3), (128, 128, 64, 4, 4))
INT4_PREFILL = tiles("BLOCK_M BLOCK_N BLOCK_K", (256, 128, 64, 8, 3), (128, 128, 64, 4, 3))
INT4_DECODE = tiles("BLOCK_M BLOCK_N BLOCK_K", (16, 64, 128, 4, 4), (16, 32, 128, 4, 3))
GROUP_HEIGHTS = [1024, 517, 2048, 96, 1500, 768, 1, 2238]
EXPERT_SHAPES = [(m, 2048, 2048) for m in GROUP_HEIGHTS]
RAGGED_SHAPES = list(
    zip(GROUP_HEIGHTS, [2048, 4096, 1536, 1000] * 2, [2048, 1024, 2048, 4096, 3000, 512, 2048, 2560], strict=True)
)
ATTENTION = tiles("BLOCK_M BLOCK_N", (128, 128, 8, 3), (64, 64, 4, 3))


def matmul(kernel: Any, m: int, n: int, k: int, dtype: torch.dtype) -> Workload:
    a, b, out = random(m, k, dtype=dtype), random(k, n, dtype=dtype), random(m, n, dtype=dtype)

    def launch(**c: Any) -> None:
        grid = (triton.cdiv(m, c["BLOCK_M"]) * triton.cdiv(n, c["BLOCK_N"]),)
        kernel[grid](a, b, out, m, n, k, *a.stride(), *b.stride(), *out.stride(), GROUP_M=8, **c)

    return Workload(launch, PRODUCT, out, a.float() @ b.float(), 5e-3, lambda: a @ b, flops=2 * m * n * k)


def batched_linear_gelu(batch: int, m: int, n: int, k: int) -> Workload:
    x, w, bias, out = random(batch, m, k), random(batch, k, n) * k**-0.5, random(n), random(batch, m, n)

    def launch(**c: Any) -> None:
        grid = (triton.cdiv(m, c["BLOCK_M"]), triton.cdiv(n, c["BLOCK_N"]), batch)
        kernels.batched_linear_gelu[grid](x, w, bias, out, m, n, k, *x.stride(), *w.stride(), *out.stride(), **c)

    expected = F.gelu(x.float() @ w.float() + bias.float())
    return Workload(
        launch, PRODUCT, out, expected, 5e-3, lambda: F.gelu(torch.baddbmm(bias, x, w)), flops=2 * batch * m * n * k
    )


def grouped_matmul(shapes: list[tuple[int, int, int]], by_descriptors: bool = False) -> Workload:
    out = random(sum(m * n for m, n, _ in shapes), dtype=FP16)
    parts = zip(shapes, out.split([m * n for m, n, _ in shapes]), strict=True)
    groups = [(random(m, k, dtype=FP16), random(k, n, dtype=FP16), c.view(m, n)) for (m, n, k), c in parts]
    pointers = torch.tensor([[t.data_ptr() for t in group] for group in groups], device="cuda", dtype=torch.int64)
    tables = [pointers, torch.tensor(shapes, device="cuda", dtype=torch.int32)]
    if by_descriptors:
        triton.set_allocator(lambda size, _align, _stream: torch.empty(size, device="cuda", dtype=torch.int8))
        tables.append(
            torch.tensor([[t.stride(0) for t in group] for group in groups], device="cuda", dtype=torch.int32)
        )
    kernel = kernels.grouped_descriptor_matmul if by_descriptors else kernels.grouped_matmul
    processors = torch.cuda.get_device_properties(0).multi_processor_count
    return Workload(
        lambda **c: kernel[(processors,)](*tables, len(groups), **c),
        PRODUCT,
        out,
        torch.cat([(a.float() @ b.float()).flatten() for a, b, _ in groups]),
        5e-3,
        lambda: [torch.mm(a, b, out=c) for a, b, c in groups],
        flops=2 * sum(m * n * k for m, n, k in shapes),
    )


def int4_matmul(m: int, n: int, k: int, configs: list[Config], group: int = 128) -> Workload:
    x, scales, out = random(m, k, dtype=FP16), random(k // group, n, dtype=FP16) / 64, random(m, n, dtype=FP16)
    words = partial(torch.randint, -(2**31), 2**31 - 1, device="cuda", dtype=torch.int32)
    packed, zeros = words((k // 8, n)), words((k // group, n // 8))
    shifts = torch.arange(0, 32, 4, device="cuda", dtype=torch.int32)
    levels = (packed[:, None, :] >> shifts[:, None] & 15).reshape(k // group, group, n)
    zero_levels = (zeros[:, :, None] >> shifts & 15).reshape(k // group, 1, n)
    weights = ((levels - zero_levels).to(FP16) * scales[:, None, :]).reshape(k, n)
    arrays = (x, packed, scales, zeros, out)
    pitches = [t.stride(0) for t in arrays]

    def launch(**c: Any) -> None:
        grid = (triton.cdiv(m, c["BLOCK_M"]), n // c["BLOCK_N"])
        kernels.int4_matmul[grid](*arrays, m, n, k, *pitches, group, **c)

    return Workload(launch, configs, out, x.float() @ weights.float(), 5e-3, None, flops=2 * m * n * k)


def grouped_query_attention(batch: int, heads: int, kv_heads: int, length: int, dim: int) -> Workload:
    q, k, v, out = (random(batch, length, h, dim).transpose(1, 2) for h in (heads, kv_heads, kv_heads, heads))
    strides = [stride for t in (q, k, v, out) for stride in t.stride()[:3]]
    share = heads // kv_heads

    def launch(**c: Any) -> None:
        kernels.grouped_query_attention[(triton.cdiv(length, c["BLOCK_M"]), batch * heads)](
            q, k, v, out, dim**-0.5, *strides, heads, share, length, length, dim, True, **c
        )

    def vendor() -> torch.Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    every_k, every_v = (t.float().repeat_interleave(share, 1) for t in (k, v))
    expected = F.scaled_dot_product_attention(q.float(), every_k, every_v, is_causal=True)
    return Workload(launch, ATTENTION, out, expected, 5e-3, vendor, flops=2 * batch * heads * length**2 * dim)


def varlen_attention(lengths: list[int], heads: int, dim: int) -> Workload:
    bounds, longest = [0, *accumulate(lengths)], max(lengths)
    on_gpu = torch.tensor(bounds, device="cuda", dtype=torch.int32)
    q, k, v, out = (random(bounds[-1], heads, dim, dtype=FP16) for _ in range(4))
    strides = [stride for t in (q, k, v, out) for stride in t.stride()[:2]]

    def launch(**c: Any) -> None:
        grid = (triton.cdiv(longest, c["BLOCK_M"]), heads, len(lengths))
        kernels.varlen_attention[grid](q, k, v, out, on_gpu, dim**-0.5, *strides, dim, **c)

    parts = [[t[None, a:b].transpose(1, 2).float() for t in (q, k, v)] for a, b in pairwise(bounds)]
    return Workload(
        launch,
        ATTENTION,
        out,
        torch.cat([F.scaled_dot_product_attention(*part, is_causal=True)[0].transpose(0, 1) for part in parts]),
        2e-3,
        # PyTorch's FlashAttention-2, without dropout and causal.
        lambda: torch.ops.aten._flash_attention_forward(q, k, v, on_gpu, on_gpu, longest, longest, 0.0, True, False),
        flops=2 * heads * sum(length**2 for length in lengths) * dim,
    )


def routed_matmul(tokens: int, experts: int, n: int, k: int, block: int = 128) -> Workload:
    x, w, out = random(tokens, k), random(experts, n, k), random(tokens, n)
    groups = torch.randperm(tokens, device="cuda").int().tensor_split(experts)
    padded = [F.pad(rows, (0, -len(rows) % block), value=tokens) for rows in groups]
    listed = torch.cat(padded)
    owners = torch.tensor([e for e, rows in enumerate(padded) for _ in range(len(rows) // block)]).int().cuda()
    expected = torch.empty(tokens, n, device="cuda")
    for rows, weights in zip(groups, w):
        expected[rows] = x[rows].float() @ weights.float().T

    def launch(**c: Any) -> None:
        kernels.routed_matmul[(triton.cdiv(n, c["BLOCK_N"]), len(owners))](x, w, out, listed, owners, tokens, n, k, **c)

    return Workload(launch, PRODUCT, out, expected, 5e-3, None, flops=2 * tokens * n * k)


def paged_attention(sequences: int, queries: int, keys: int, dim: int, page: int = 16) -> Workload:
    q, out = random(sequences, queries, dim), random(sequences, queries, dim)
    k, v = (random(sequences * keys // page, page, dim) for _ in range(2))
    table = torch.randperm(len(k), device="cuda").int().view(sequences, -1)

    def launch(**c: Any) -> None:
        kernels.paged_attention[(triton.cdiv(queries, c["BLOCK_M"]), sequences)](
            q, k, v, out, table, queries, keys, table.shape[1], dim**-0.5, dim, page, **c
        )

    expected = F.scaled_dot_product_attention(*(t.flatten(1, -2)[None].float() for t in (q, k[table], v[table])))[0]
    return Workload(launch, ATTENTION, out, expected, 5e-3, None, flops=4 * sequences * queries * keys * dim)


def odd_attention(dim: int) -> Workload:
    """Each compiler gets the plainest kernel that it takes: `arange(0, dim)`, or a padded one with masks."""
    workload = workloads.attention(dim, False)
    if "tegula" in sys.modules:
        return workload
    length = workloads.LENGTH
    q, k, v = (random(*workload.out.shape, dtype=FP16) for _ in range(3))
    lse = random(*q.shape[:-1], dtype=torch.float32)

    def launch(**c: Any) -> None:
        kernels.padded_attention[(length // c["BM"], q.shape[0] * q.shape[1])](
            q, k, v, workload.out, lse, length, dim**-0.5, dim, triton.next_power_of_2(dim), **c
        )

    return replace(workload, launch=launch, expected=F.scaled_dot_product_attention(q.float(), k.float(), v.float()))


ROWS: dict[str, Callable[[], Workload]] = {
    "other/classic-ragged": partial(matmul, kernels.classic_matmul, 4100, 3920, 4000, FP16),
    "other/block-pointers": partial(matmul, kernels.block_pointer_matmul, 4096, 4096, 4096, BF16),
    "other/batched-bias-gelu": partial(batched_linear_gelu, 16, 1024, 2048, 1024),
    "other/grouped": partial(grouped_matmul, EXPERT_SHAPES),
    "other/grouped-descriptors": partial(grouped_matmul, EXPERT_SHAPES, by_descriptors=True),
    "other/grouped-descriptors-ragged": partial(grouped_matmul, RAGGED_SHAPES, by_descriptors=True),
    "other/int4-2048": partial(int4_matmul, 2048, 4096, 4096, INT4_PREFILL),
    "other/int4-16": partial(int4_matmul, 16, 8192, 8192, INT4_DECODE),
    "other/attn-gqa-ragged": partial(grouped_query_attention, 2, 32, 8, 3001, 128),
    "other/attn-varlen": partial(varlen_attention, [2048, 953, 2999, 17, 4096, 345, 1655, 3271], 16, 128),
    "other/routed": partial(routed_matmul, 8000, 8, 4096, 2048),
    "other/attn-paged": partial(paged_attention, 32, 2048, 4000, 128),
    "other/attn-d96": partial(odd_attention, 96),
    "other/attn-d80": partial(odd_attention, 80),
}
