"""Liger-Kernel's operations in bf16, forward and backward, at the widths of Llama 3 8B."""

import torch
import torch.nn.functional as F
from case import Case, Machine, against
from liger_kernel import ops

TOLERANCE = 1e-2


def rms_norm(on: Machine) -> Case:
    rows, width = on.size((8192, 4096), (6, 4096))
    return against(
        lambda x, w: ops.LigerRMSNormFunction.apply(x, w, 1e-6),
        lambda x, w: F.rms_norm(x, (width,), w, 1e-6),
        *(on.randn(rows, width), on.randn(width)),
        tolerance=TOLERANCE,
    )


def layer_norm(on: Machine) -> Case:
    rows, width = on.size((8192, 4096), (6, 4096))
    return against(
        lambda x, w, b: ops.LigerLayerNormFunction.apply(x, w, b, 1e-6),
        lambda x, w, b: F.layer_norm(x, (width,), w, b, 1e-6),
        *(on.randn(rows, width), on.randn(width), on.randn(width)),
        tolerance=TOLERANCE,
    )


def rope(on: Machine) -> Case:
    batch, length = on.size((4, 2048), (2, 3))
    angles = on.randn(1, length, 64, dtype=torch.float32).repeat(1, 1, 2)
    cos, sin = angles.cos().bfloat16(), angles.sin().bfloat16()

    def rotated(x: torch.Tensor) -> torch.Tensor:
        return x * cos[:, None] + torch.cat([-x[..., 64:], x[..., :64]], -1) * sin[:, None]

    return against(
        lambda q, k: ops.LigerRopeFunction.apply(q, k, cos, sin),
        lambda q, k: (rotated(q), rotated(k)),
        *(on.randn(batch, length, heads, 128).transpose(1, 2) for heads in (32, 8)),
        tolerance=TOLERANCE,
    )


def swiglu(on: Machine) -> Case:
    inputs = [on.randn(on.size(4096, 2), 14336) for _ in range(2)]
    return against(ops.LigerSiLUMulFunction.apply, lambda a, b: F.silu(a) * b, *inputs, tolerance=TOLERANCE)


def geglu(on: Machine) -> Case:
    inputs = [on.randn(on.size(4096, 2), 14336) for _ in range(2)]
    return against(
        ops.LigerGELUMulFunction.apply, lambda a, b: F.gelu(a, approximate="tanh") * b, *inputs, tolerance=TOLERANCE
    )


def _labels(on: Machine, count: int, classes: int) -> torch.Tensor:
    labels = torch.randint(classes, (count,), device=on.device)
    labels[1::7] = -100  # ignored
    return labels


def cross_entropy(on: Machine) -> Case:
    rows, classes = on.size((2048, 128256), (3, 40000))
    labels = _labels(on, rows, classes)
    return against(
        lambda logits: ops.LigerCrossEntropyFunction.apply(logits, labels, None)[0],
        lambda logits: F.cross_entropy(logits, labels),
        on.randn(rows, classes),
        tolerance=TOLERANCE,
    )


def fused_linear_cross_entropy(on: Machine) -> Case:
    rows, width, classes = on.size((2048, 2048, 32000), (8, 32, 1008))
    labels = _labels(on, rows, classes)
    return against(
        lambda x, w: ops.LigerFusedLinearCrossEntropyFunction.apply(x, w, labels)[0],
        lambda x, w: F.cross_entropy(x @ w.T, labels),
        *(on.randn(rows, width), on.randn(classes, width) / width**0.5),
        tolerance=2 * TOLERANCE,  # it sums the weight's gradient over chunks in bf16
    )
