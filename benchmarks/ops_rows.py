"""Time softmax, the norms and cross-entropy of tegula.ops beside PyTorch's, forward and backward, in bf16.

python ops_rows.py [--only REGEX] [--small] [--json FILE]
"""

import statistics
from functools import partial

import harness
import torch
import torch.nn.functional as F

from tegula import ops

# Ours, PyTorch's, how many parameters they take, and shapes.
OPERATIONS = {
    "softmax": (ops.softmax, lambda x: x.softmax(-1), 0, [(262144, 128), (16384, 4096), (2048, 32768)]),
    "layer_norm": (
        ops.layer_norm,
        lambda x, *lines: F.layer_norm(x, x.shape[1:], *lines),
        2,
        [(65536, 768), (16384, 5120)],
    ),
    "rms_norm": (ops.rms_norm, lambda x, w: F.rms_norm(x, x.shape[1:], w, 1e-6), 1, [(16384, 4096), (4096, 16384)]),
    "cross_entropy": (ops.cross_entropy, F.cross_entropy, 0, [(4096, 50257), (2048, 128256)]),
}


def measure(name: str, shape: tuple[int, int], small: bool) -> harness.Record:
    (ours, theirs, parameters, _), device = OPERATIONS[name], "cpu" if small else "cuda"
    height, width = 4 if small else shape[0], shape[1]
    leaves = [
        torch.randn(size, device=device).bfloat16().requires_grad_()
        for size in [(height, width)] + [width] * parameters
    ]
    inputs = leaves + [torch.randint(width, (height,), device=device)] * (name == "cross_entropy")
    forward = {"PyTorch": partial(theirs, *inputs), "ours": partial(ours, *inputs)}
    results = {who: call() for who, call in forward.items()}
    grad = torch.randn_like(results["PyTorch"])
    backward = {
        who: partial(torch.autograd.grad, y, leaves, grad.to(y.dtype), retain_graph=True) for who, y in results.items()
    }
    for found, expected in zip(*([results[who].detach(), *backward[who]()] for who in ("ours", "PyTorch"))):
        harness.check(name, found, expected, 3e-2)
    record = {
        way: harness.microseconds(calls, not small) for way, calls in (("forward", forward), ("backward", backward))
    }
    return record | {f"{way} x PyTorch": times["PyTorch"] / times["ours"] for way, times in record.items()}


def describe(record: harness.Record) -> str:
    return "   ".join(
        f"{way}: PyTorch {record[way]['PyTorch']:7.1f} ours {record[way]['ours']:7.1f} us "
        f"x{record[f'{way} x PyTorch']:.2f}"
        for way in ("forward", "backward")
    )


def main() -> None:
    options = harness.parse_options(__doc__)
    rows = {
        f"{name}/{shape[0]}x{shape[1]}": partial(measure, name, shape, options.small)
        for name, operation in OPERATIONS.items()
        for shape in operation[-1]
    }
    summaries = dict.fromkeys(("forward x PyTorch", "backward x PyTorch"), statistics.median)
    harness.run_rows(options, rows, describe, summaries)


if __name__ == "__main__":
    main()
