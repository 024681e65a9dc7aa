"""Time tegula.ops.attention beside cuDNN, in TFLOP/s, and its forward kernel under two lesser schedules.

    python ops_attention.py [--only REGEX] [--small] [--json FILE]

A row is batch x heads x length x head size, in fp16, with 16k tokens of 2048 channels. "plain" loads by cp.async,
and "specialized" has a producer warp and TMA, but runs its programs in the grid's order. A backward
pass counts as 2.5 forward ones, and a causal pass as half. Every result is checked against cuDNN's.
"""

import statistics
from functools import partial

import harness
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from tegula import ops
from tegula.ops import heads


def measure(shape: tuple[int, int, int, int], causal: bool, small: bool) -> harness.Record:
    batch, count, length, size = (1, 2, shape[2] // 32, shape[3]) if small else shape
    q, k, v, grad = torch.randn(4, batch, count, length, size, device="cpu" if small else "cuda").half()
    forward = partial(heads.forward, q, k, v, causal, size**-0.5)
    schedules = {
        "plain": partial(forward, skip_passes=("load-by-tma", "load-by-producer", "store-by-tma")),
        "specialized": partial(forward, skip_passes=("order-programs",)),
    }
    harness.compile_together([*schedules.values(), lambda: heads.backward(grad, q, k, v, *forward(), causal, 1.0)])

    def vendor(*inputs: torch.Tensor) -> torch.Tensor:
        with sdpa_kernel(SDPBackend.MATH if small else SDPBackend.CUDNN_ATTENTION):
            return F.scaled_dot_product_attention(*inputs, is_causal=causal)

    leaves = [x.detach().requires_grad_() for x in (q, k, v)]
    whole = {"cuDNN": partial(vendor, *leaves), "ours": partial(ops.attention, *leaves, causal=causal)}
    results = {name: call() for name, call in whole.items()}
    for name, found in [("ours", results["ours"]), *((name, call()[0]) for name, call in schedules.items())]:
        harness.check(name, found.detach(), results["cuDNN"].detach(), 2e-3)
    backward = {
        name: partial(torch.autograd.grad, out, leaves, grad, retain_graph=True) for name, out in results.items()
    }
    for name, found, expected in zip("qkv", backward["ours"](), backward["cuDNN"]()):
        harness.check(f"the gradient of {name}", found, expected, 4e-3)

    flops = (2 if causal else 4) * batch * count * length**2 * size
    ahead = {name: flops / us / 1e6 for name, us in harness.microseconds(schedules | whole, not small, 5).items()}
    back = {name: 2.5 * flops / us / 1e6 for name, us in harness.microseconds(backward, not small, 5).items()}
    return {
        "forward": ahead,
        "backward": back,
        "forward x cuDNN": ahead["ours"] / ahead["cuDNN"],
        "backward x cuDNN": back["ours"] / back["cuDNN"],
    }


def describe(record: harness.Record) -> str:
    return "   ".join(
        f"{way}: "
        + " ".join(f"{name} {rate:3.0f}" for name, rate in record[way].items())
        + f" x{record[f'{way} x cuDNN']:.2f}"
        for way in ("forward", "backward")
    )


def main() -> None:
    options = harness.parse_options(__doc__)
    rows = {}
    for size in (128, 64, 256):
        for length in (4096, 1024, 2048, 8192, 16384):
            shape = (16384 // length, 2048 // size, length, size)
            for kind in ("causal", "full"):
                rows[f"{'x'.join(map(str, shape))}/{kind}"] = partial(measure, shape, kind == "causal", options.small)
    harness.run_rows(options, rows, describe, dict.fromkeys(("forward x cuDNN", "backward x cuDNN"), statistics.median))


if __name__ == "__main__":
    main()
