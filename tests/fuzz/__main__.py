"""Compares the executors on random kernels, and shrinks each failure to a file that repeats it."""

import argparse
import collections
import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tegula

from .cases import FAMILIES, new_case
from .compare import runnable
from .sandbox import Sandbox
from .shrink import shrink


def parse_arguments():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first (default: any)")
    parser.add_argument("--count", type=int, help="of kernels (default: as many as there is time for)")
    parser.add_argument("--seconds", type=float, help="after which no kernel starts (default: 600, without --count)")
    parser.add_argument("--families", default=",".join(FAMILIES), help="default: %(default)s")
    parser.add_argument(
        "--devices", default="cpu,sim" + ",cuda" * (tegula.gpu_count() > 0), help="default: %(default)s"
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="default: %(default)s")
    parser.add_argument("--shrink-seconds", type=float, default=60, help="for each failure (default: %(default)s)")
    parser.add_argument("--out", type=Path, default=Path("build/fuzz"), help="for failures (default: %(default)s)")
    arguments = parser.parse_args()
    if unknown := set(arguments.families.split(",")) - set(FAMILIES):
        parser.error(f"there is no family {unknown.pop()!r}")
    if unknown := set(arguments.devices.split(",")) - {"cpu", "sim", "cuda"}:
        parser.error(f"--devices takes cpu, sim and cuda, not {unknown.pop()!r}")
    return arguments


class Campaign:
    def __init__(self, arguments):
        self.arguments = arguments
        names = ((family, seed) for seed in itertools.count(arguments.seed) for family in arguments.families.split(","))
        self.names, self.lock = itertools.islice(names, arguments.count), threading.Lock()
        self.deadline = time.monotonic() + (arguments.seconds or (float("inf") if arguments.count else 600))
        self.verdicts, self.notes = collections.Counter(), collections.Counter()

    def take(self):
        with self.lock:
            return next(self.names, None) if time.monotonic() < self.deadline else None

    def work(self):
        with Sandbox() as sandbox:
            for family, seed in iter(self.take, None):
                case = new_case(family, seed, self.arguments.devices.split(","))
                outcome = sandbox.compare(case)
                with self.lock:
                    self.verdicts[f"{family}: {outcome.verdict}"] += 1
                    self.notes.update(outcome.notes)
                if outcome.verdict != "agrees":
                    self.report(f"{family}_{seed}", case, outcome, sandbox)

    def report(self, name, case, outcome, sandbox):
        folder, case = self.arguments.out, case._replace(runs=[outcome.run] if outcome.run else case.runs)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.py").write_text(runnable(case))
        print(f"# {folder / name}.py: {outcome.verdict} in {outcome.run}\n{outcome.detail[:600]}\n", flush=True)
        if outcome.verdict in ("invalid", "hangs") or not self.arguments.shrink_seconds:
            return

        def fails(text):
            return sandbox.compare(case._replace(text=text)).verdict == outcome.verdict

        small = runnable(case._replace(text=shrink(case.text, fails, self.arguments.shrink_seconds)))
        (folder / f"{name}_small.py").write_text(small)
        print(f"# {folder / name}_small.py\n{small}", flush=True)


def main():
    arguments = parse_arguments()
    print(f"from seed {arguments.seed}, on {arguments.devices}", flush=True)
    campaign = Campaign(arguments)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        try:
            for job in [pool.submit(campaign.work) for _ in range(arguments.jobs)]:
                job.result()
        except KeyboardInterrupt:
            print("finishing the kernels that have started")
        finally:
            campaign.deadline = 0
    for text, count in [*campaign.notes.most_common(), *sorted(campaign.verdicts.items())]:
        print(f"{count:8} {text}")
    return any(not verdict.endswith("agrees") for verdict in campaign.verdicts)


if __name__ == "__main__":
    raise SystemExit(main())
