"""The rows of cliff_kernels.py. Each counts only the tiles that its kernel computes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cliff_kernels as kernels
import torch
import torch.nn.functional as F
import triton
from workloads import BF16, FP16, Workload, random, tiles

PRODUCT = tiles("BM BN BK", (128, 256, 64, 8, 4))
ATTENTION = tiles("BM BN", (128, 128, 8, 2))
SPARSE_ATTENTION = ATTENTION + tiles("BM BN", (128, 128, 8, 3), (128, 128, 8, 1))


def product(change: str | None, m: int = 4096, n: int = 4096, k: int = 4096) -> Workload:
    """Under an `if`, or with `continue`, every other step of twice as many is skipped."""
    stride = 2 if change in ("if", "continue") else 1
    a, b = random(m, k * stride, dtype=FP16), random(k * stride, n, dtype=FP16)
    out, second = torch.zeros(2, m, n, device="cuda", dtype=FP16)
    flags = (torch.arange(k * stride // 64, device="cuda") % stride == 0).int()
    counts = torch.zeros(m * n // 4096, device="cuda", dtype=torch.int32)

    def launch(**c: Any) -> None:
        grid = (triton.cdiv(m, c["BM"]) * triton.cdiv(n, c["BN"]),)
        kernels.product[grid](a, b, out, second, flags, counts, m, n, k * stride, 3, change, **c)

    expected = (a.float() * flags.repeat_interleave(64)) @ b.float()
    return Workload(launch, PRODUCT, out, expected, 5e-3, None, flops=2 * m * n * k, starts_at_zero=True)


def attention(change: str | None, heads: int = 64, length: int = 4096, size: int = 128, window: int = 2048) -> Workload:
    """The block-sparse row has half as many heads of twice the length, and each program sees half of the keys."""
    if change == "block-sparse":
        heads, length = heads // 2, 2 * length
    q, k, v, out = (random(heads, length, size, dtype=FP16) for _ in range(4))
    blocks, place = length // 128, torch.arange(length, device="cuda")
    flags = torch.rand(blocks, blocks, device="cuda").fill_diagonal_(-1).argsort().argsort() < blocks // 2
    distance = place[:, None] - place[None, :]
    visible = {
        "causal": distance >= 0,
        "causal-on-axis-1": distance >= 0,
        "window": (distance >= 0) & (distance <= window),
        "block-sparse": flags.repeat_interleave(128, 0).repeat_interleave(128, 1),
    }.get(change, distance < length)
    computed = int(visible.view(blocks, 128, blocks, 128).any(3).any(1).sum())
    table = flags.int()

    def launch(**c: Any) -> None:
        grid = (heads, blocks) if change == "causal-on-axis-1" else (blocks, heads)
        kernels.attention[grid](q, k, v, out, table, length, size**-0.5, window, change, size, **c)

    expected = F.scaled_dot_product_attention(q[None].float(), k[None].float(), v[None].float(), visible)[0]
    configs = SPARSE_ATTENTION if change == "block-sparse" else ATTENTION
    return Workload(launch, configs, out, expected, 2e-3, None, flops=4 * heads * computed * 128**2 * size)


def rms_norm(change: str | None, rows: int = 16384, width: int = 4001) -> Workload:
    x, weight, out = random(rows, width, dtype=BF16), random(width, dtype=BF16), random(rows, width, dtype=BF16)
    expected = F.rms_norm(x.float(), (width,), weight.float() if change else None, 1e-6)
    launch = partial(kernels.rms_norm[(rows,)], x, weight, out, width, change, 4096)
    return Workload(launch, [{"num_warps": 4}, {"num_warps": 8}], out, expected, 5e-3, None, bytes=4 * rows * width)


CHANGES = {
    product: [None, "if", "continue", "while", "break", "inner-loop", "atomic", "second-output", "accumulate"],
    attention: [None, "third-dot", "block-sparse", "causal", "causal-on-axis-1", "window"],
    rms_norm: [None, "weight"],
}
ROWS: dict[str, Callable[[], Workload]] = {
    f"cliff/{kernel.__name__}{f'+{change}' if change else ''}": partial(kernel, change)
    for kernel, changes in CHANGES.items()
    for change in changes
}
