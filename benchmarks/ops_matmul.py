"""Time tegula.ops.matmul beside cuBLAS, and the model's first choice beside every other plan that could win.

    python ops_matmul.py [--only REGEX] [--small] [--json FILE]

The first 60 rows are fp16 and bf16 shapes that `tegula tune` does not know of; only they count in the summary. Every
plan's result is checked. "of best" is the speed of the first choice against the fastest plan's.
"""

import random
import statistics
from functools import partial

import harness
import torch

from tegula import ops
from tegula.ops import fitting, model, products

SHAPES = {
    "square": [(128 * n,) * 3 for n in (2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 28, 32, 40, 48, 64)],
    "skinny": [(m, n, k) for m in (1, 16, 48, 128, 320) for n, k in ((4096, 4096), (14336, 4096), (4096, 14336))],
    "deep": [
        (m, n, k) for m, n in ((64, 64), (256, 128), (512, 512), (1024, 768), (1536, 1536))
        for k in (8192, 32768, 100000)
    ],
    "ragged": [
        *[(n, n, n) for n in (1000, 1111, 2000, 3000, 4097, 5000)],
        *[(4100, 3920, 4000), (777, 5000, 1560), (6000, 520, 2200), (2177, 2304, 4160), (8200, 8200, 520)],
        *[(50257, 768, 768), (2048, 50257, 768), (333, 12000, 3000), (10000, 200, 1800)],
    ],
}  # fmt: skip
OTHERS = {
    "other/fp16-800x800x60000": ((800, 800, 60000), torch.float16),
    "other/fp8-8192": ((8192, 8192, 8192), torch.float8_e4m3fn),
    "other/int8-4096": ((4096, 4096, 4096), torch.int8),
    "other/tf32-4096": ((4096, 4096, 4096), torch.float32),
}


def measure(shape: tuple[int, ...], dtype: torch.dtype, b_by_column: bool, counts: bool, small: bool) -> harness.Record:
    m, n, k = (extent // 64 + 1 if small else extent for extent in shape)
    device = "cpu" if small else "cuda"
    a, b = (
        torch.randn(size, device=device).mul_(3 if dtype == torch.int8 else 1).to(dtype) for size in ((m, k), (n, k))
    )
    b = b.T if b_by_column else b.T.contiguous()
    one = torch.ones((), device=device)
    vendor = {
        torch.int8: lambda: torch._int_mm(a, b),
        torch.float8_e4m3fn: lambda: torch._scaled_mm(a, b, one, one, out_dtype=torch.bfloat16, use_fast_accum=True),
    }.get(dtype, lambda: a @ b)

    recipe = products.recipe_for(a, b)
    plans = fitting.contenders(model.model_of(device), recipe.product, random.Random(0))
    calls = {plan: partial(recipe.run, a, b, plan=plan) for plan in plans[: 2 if small else None]}
    harness.compile_together(calls.values())
    expected = vendor()
    for plan, call in calls.items():
        harness.check(plan, call(), expected, 0 if dtype == torch.int8 else 2e-2 if dtype.itemsize == 1 else 6e-3)
    times = harness.microseconds(calls, not small, 7)
    pair = harness.microseconds({"vendor": vendor, "ours": lambda: ops.matmul(a, b)}, not small)
    ratios = {"of best": min(times.values()) / times[plans[0]], "x cuBLAS": pair["vendor"] / pair["ours"]}
    return {
        "teraflops": {name: 2 * m * n * k / us / 1e6 for name, us in pair.items()},
        "ratios": ratios,
        "first": plans[0],
        "best": min(times, key=times.get),
        "microseconds": list(times.items()),
        **(ratios if counts else {}),
    }


def describe(record: harness.Record) -> str:
    def spelled(plan: model.Plan) -> str:
        split = f" {plan.split_tiles} tiles in {plan.parts}" if plan.split_tiles else ""
        return f"{plan.rows}x{plan.columns}/{plan.blocks}{split}{' transposed' * plan.transposes}"

    rates, ratios = record["teraflops"], record["ratios"]
    return (
        f"cuBLAS {rates['vendor']:6.1f}  ours {rates['ours']:6.1f} TF/s  x{ratios['x cuBLAS']:.2f}  "
        f"{ratios['of best']:4.0%} of best  first {spelled(record['first'])}; best {spelled(record['best'])}"
    )


def main() -> None:
    options = harness.parse_options(__doc__)
    torch.backends.cuda.matmul.allow_tf32 = True
    rows = {}
    for kind, shapes in SHAPES.items():
        for i, shape in enumerate(shapes):
            dtype, b_by_column = (torch.float16, False) if i % 2 else (torch.bfloat16, True)
            rows[f"{kind}/{'x'.join(map(str, shape))}"] = partial(
                measure, shape, dtype, b_by_column, True, options.small
            )
    rows |= {name: partial(measure, *row, True, False, options.small) for name, row in OTHERS.items()}
    harness.run_rows(options, rows, describe, {"of best": statistics.mean, "x cuBLAS": statistics.median})


if __name__ == "__main__":
    main()
