"""What it costs tegula.ops.matmul to choose a kernel for a new shape, in time and in memory. Needs no GPU.

    python ops_selection.py [--only REGEX] [--small] [--json FILE]

The shapes are 100,000 different ones, as the shrinking panels of a tiled factorization bring them.
"""

import resource
import statistics
import time
from collections.abc import Iterator
from itertools import islice

import harness
import numpy as np

from tegula.ops import model, products


def panels(count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    matrix = np.lib.stride_tricks.as_strided(np.empty(8, np.float16), (50104, 50104), (2 * 50104, 2))  # never read
    for step in range(count):
        rest, panel = 50100 - step // 2, 32 << step % 7
        m, n, k = (rest, rest // 2, panel) if step % 2 else (panel, rest // 8 + 1, rest)
        yield matrix[:m, :k], matrix[:k, :n]


def resident_kilobytes() -> int:
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize() >> 10


def prediction(count: int) -> harness.Record:
    times = []
    for a, b in panels(count):
        product = products.recipe_for(a, b).product
        start = time.perf_counter()
        model.choose(product, "cpu")
        times.append(1e6 * (time.perf_counter() - start))
    return {"median us": statistics.median(times), "99th percentile us": statistics.quantiles(times, n=100)[-1]}


def memory(count: int) -> harness.Record:
    pairs, record = panels(count), {}
    for tenth in range(1, 11):
        for a, b in islice(pairs, count // 10):
            products.recipe_for(a, b)
        if tenth in (1, 5, 10):
            record[f"kB after {tenth * count // 10}"] = resident_kilobytes()
    return record | {"new shapes": products.kept_recipe.cache_info().misses}


def main() -> None:
    options = harness.parse_options(__doc__)
    count = 1000 if options.small else 100_000
    rows = {"memory": lambda: memory(count), "prediction": lambda: prediction(count)}
    harness.run_rows(options, rows, lambda record: ", ".join(f"{name}: {x:.6g}" for name, x in record.items()))


if __name__ == "__main__":
    main()
