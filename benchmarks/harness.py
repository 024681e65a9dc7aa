"""What the benchmarks of tegula.ops share: their options, their timer, and going on after a row fails."""

import argparse
import json
import os
import random
import re
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

Record = dict[str, Any]
Call = Callable[[], Any]

_LEAD_CLOCKS = 600_000  # for each call: more than the host needs for one with autograd


def parse_options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression on row names")
    parser.add_argument("--small", action="store_true", help="tiny sizes on the host, to try the script itself")
    parser.add_argument("--json", help="also write every figure to this file")
    return parser.parse_args()


def compile_together(calls: Iterable[Call]) -> None:
    """Makes each call once, on all cores."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda call: call() is None, calls))


def microseconds(calls: dict[Any, Call], on_gpu: bool, repeats: int = 15) -> dict[Any, float]:
    """The median time of each call. They take turns in changing order, so that the card treats all alike."""
    chance = random.Random(0)
    turns = [name for _ in range(repeats if on_gpu else 1) for name in chance.sample([*calls], len(calls))]
    if on_gpu:
        import torch

        flush = torch.empty(256 << 20, device="cuda", dtype=torch.int8)
        spans = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in turns]
        torch.cuda.synchronize()
        time.sleep(0.03)
        torch.cuda._sleep(
            _LEAD_CLOCKS * len(turns)
        )  # lets the host run ahead, which keeps launch cost out of the spans
        for name, (start, end) in zip(turns, spans):
            flush.zero_()
            start.record()
            calls[name]()
            end.record()
        torch.cuda.synchronize()
        times = [1e3 * start.elapsed_time(end) for start, end in spans]
    else:
        times = []
        for name in turns:
            start = time.perf_counter()
            calls[name]()
            times.append(1e6 * (time.perf_counter() - start))
    return {name: statistics.median(us for turn, us in zip(turns, times) if turn == name) for name in calls}


def check(name: Any, found: Any, expected: Any, tolerance: float) -> None:
    error = float((found.float() - expected.float()).norm() / expected.float().norm())
    if not error <= tolerance:
        raise ArithmeticError(f"{name} is WRONG: its relative error is {error:.2g}")


def run_rows(
    options: argparse.Namespace,
    rows: dict[str, Callable[[], Record]],
    describe: Callable[[Record], str],
    summaries: dict[str, Callable[[list[float]], float]] | None = None,
) -> None:
    """Prints each row as it ends, and then each summary of the field of its name. Exits with 1 if any row failed."""
    records, faults = {}, 0
    for name in filter(re.compile(options.only).search, rows):
        try:
            records[name] = rows[name]()
            print(f"{name:34}{describe(records[name])}", flush=True)
        except Exception:
            faults += 1
            print(f"{name:34}FAULT\n{traceback.format_exc(-2)}", flush=True)
        if options.json:
            with open(options.json, "w") as file:
                json.dump(records, file, indent=1)
    for field, summarize in (summaries or {}).items():
        if found := [record[field] for record in records.values() if field in record]:
            print(f"{field}: {summarize.__name__} {summarize(found):.3f}, worst {min(found):.3f}, {len(found)} rows")
    sys.exit(faults > 0)
