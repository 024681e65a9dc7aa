"""Fits the model by which tegula.ops.matmul chooses its kernels to this GPU.

It times random products, saves those times, and fits the model to four in five of them. If the fit chooses better
for the others than the model does by itself, it is saved, and later processes on such a GPU use it.
"""

import argparse
import math
from pathlib import Path

from tegula import gpu_count
from tegula.cli.outputs import check_output
from tegula.ops import fitting, model
from tegula.runtime.caller import usage_error


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    parser.add_argument("--seconds", type=float, default=20, help="how long to compile and time (default: 20)")
    parser.add_argument("--gpu", type=int, default=0, metavar="N", help="which one (default: 0)")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--times", type=Path, metavar="FILE", help="where to save the times (default: in the cache)")
    source.add_argument("--refit", type=Path, metavar="FILE", help="fit to these saved times, without a GPU")
    parser.add_argument(
        "--output", "-o", type=Path, metavar="FILE", help="where to save the fit (default: in the cache)"
    )
    options = parser.parse_args(words)
    if not 0 < options.seconds < math.inf:
        parser.error("--seconds must be positive")

    for given, kind in ((options.times, fitting.TIMES), (options.output, model.FIT)):
        if given:
            check_output(given, kind.name)

    if options.refit:
        machine, samples = fitting.load_times(options.refit)
    else:
        if not 0 <= options.gpu < gpu_count():
            raise usage_error(f"there is no GPU {options.gpu} to time", "--refit fits to saved times without one")
        machine = model.machine_of(f"cuda:{options.gpu}")
        samples = fitting.gather(f"cuda:{options.gpu}", options.seconds)
        path = options.times or model.fit_path(machine).with_suffix(".times.json")
        fitting.save_times(path, machine, samples)
        print(f"Saved {len(samples)} times in {path}", flush=True)

    fit = fitting.fit(machine, samples)
    print(
        f"{machine.name}: on {fit.unseen_products} products that the fit never saw, the first choice averages "
        f"{fit.speed_with:.1%} of the fastest plan's speed with it, and {fit.speed_without:.1%} without."
    )
    if fit.speed_with < fit.speed_without:
        print("The fit is not saved.")
        return
    path = options.output or model.fit_path(machine)
    fit.save(path, machine)
    print(f"Saved the fit in {path}")
