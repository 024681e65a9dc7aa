"""Run kernel libraries and torch.compile under Triton and under Tegula, check the results, and compare the times.

    python compare.py [--only REGEX] [--jobs N] [--quick] [--device cuda|cpu|sim] [--json FILE] [--keep FOLDER]

It needs the packages liger-kernel, fla-core and einops. Each row runs under each compiler in a process of its own with
empty caches, and fails if a kernel came from the other. `cold` is the first forward and backward call, or the first 20
training steps. With --jobs, that many processes make their cold calls at once, and then take turns at being timed.
A kernel's time is the median of 25 launches between CUDA events, with L2 flushed before each; a step's is taken on the
host's clock. Ratios above 1 favour Tegula. On `cpu` and `sim`, Tegula alone runs small sizes through an H100's paths.
"""

import argparse
import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

SUITES = {
    "liger": "rms_norm layer_norm rope swiglu geglu cross_entropy fused_linear_cross_entropy",
    "fla": "gla delta_rule gated_delta_rule",
    "compile": "llama resnet flex_forward flex_backward matmul linear linear_gelu cuda_graphs",
}
ROWS = [f"{suite}/{name}" for suite, names in SUITES.items() for name in names.split()]

Record = dict[str, Any]


class Worker:
    def __init__(self, compiler: str, row: str, args: argparse.Namespace, folder: Path) -> None:
        self.compiler, self.row, self.log = compiler, row, folder / "log"
        self.record: Record = {"faults": []}
        caches = dict.fromkeys(["TRITON_CACHE_DIR", "TEGULA_CACHE_DIR"], str(folder / "kernels"))
        caches |= {"TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"), "CUDA_CACHE_DISABLE": "1"}
        with open(self.log, "a") as log:
            self.process = subprocess.Popen(
                [sys.executable, Path(__file__).with_name("worker.py"), compiler, row, args.device],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | caches,
                text=True,
                start_new_session=True,
            )
        self.timeout = args.timeout

    def listen(self) -> None:
        """Takes in its next report."""
        deadline = threading.Timer(self.timeout, self.stop)
        deadline.daemon = True
        deadline.start()
        with open(self.log, "a") as log:
            while (line := self.process.stdout.readline()) and not line.startswith("@{"):
                log.write(line)
        deadline.cancel()
        ending = f"it crashed or ran out of time:\n{self.log.read_text()[-3000:]}"
        report = json.loads(line[1:]) if line else {"faults": [ending]}
        self.record |= {**report, "faults": self.record["faults"] + report.get("faults", [])}

    def measure(self) -> None:
        if "cold" in self.record:
            with contextlib.suppress(BrokenPipeError):
                print(file=self.process.stdin, flush=True)
            self.listen()
            times = ", ".join(f"{name} {us:.1f} us" for name, us in self.record.get("times", {}).items())
            print(f"{self.row:34}{self.compiler:8}{times}", flush=True)

    def stop(self) -> None:
        """Ends its compile workers too."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)


def run_together(tasks: list[tuple[str, str]], args: argparse.Namespace) -> list[Worker]:
    with contextlib.ExitStack() as stack:
        workers = []
        for compiler, row in tasks:
            parent = args.keep or stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            folder = Path(parent, compiler, row).absolute()
            folder.mkdir(parents=True, exist_ok=True)
            workers.append(Worker(compiler, row, args, folder))
            stack.callback(workers[-1].process.wait)
        for worker in workers:
            stack.callback(worker.stop)  # all before the first wait, since a CUDA process is slow to end
        listeners = [threading.Thread(target=hear_first_call, args=[worker]) for worker in workers]
        for listener in listeners:
            listener.start()
        for listener in listeners:
            listener.join()
        for worker in [] if args.quick else workers:
            worker.measure()
    return workers


def hear_first_call(worker: Worker) -> None:
    worker.listen()
    record = worker.record
    outcome = f"error {record['error']:.1e}, cold {record['cold']:.1f} s" if "cold" in record else "failed"
    print(f"{worker.row:34}{worker.compiler:8}{outcome}", *record["faults"], sep="\n", flush=True)


def report(results: dict[str, dict[str, Record]]) -> None:
    print(f"\n{'':64}{'Triton':>12}{'Tegula':>12}")
    groups: dict[str, list[float]] = {}
    for row, records in results.items():
        theirs, ours = (records.get(compiler, {}) for compiler in ("triton", "tegula"))
        lines = [("cold", "s", theirs.get("cold"), ours.get("cold"))]
        for name in {**theirs.get("times", {}), **ours.get("times", {})}:
            lines.append((name, "us", *(record.get("times", {}).get(name) for record in (theirs, ours))))
        for name, unit, peer, own in lines:
            text = f"{row + ' ' + name:64.64}" + "".join(f"{f'{t:.1f} {unit}' if t else '-':>12}" for t in (peer, own))
            if peer and own:
                groups.setdefault(f"{row.split('/')[0]} {'cold' if unit == 's' else 'time'}", []).append(peer / own)
                text += f"  x{peer / own:.2f}"
            print(text)
    for group, ratios in groups.items():
        print(f"{group:14} median x{statistics.median(ratios):.2f}, worst x{min(ratios):.2f}, of {len(ratios)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help=f"a regular expression on: {', '.join(ROWS)}")
    parser.add_argument("--compilers", default="triton,tegula")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu", "sim"])
    parser.add_argument("--quick", action="store_true", help="only check Tegula's results; the GPU may be shared")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes run at once")
    parser.add_argument("--timeout", type=float, default=1800, help="seconds for a cold call, and again for timing")
    parser.add_argument("--json", help="also write every figure to this file")
    parser.add_argument("--keep", help="keep logs and caches in this folder; a later run with it is not cold")
    args = parser.parse_args()
    compilers = ["tegula"] if args.quick or args.device != "cuda" else args.compilers.split(",")
    tasks = [(compiler, row) for row in ROWS if re.search(args.only, row) for compiler in compilers]
    if not tasks:
        parser.error(f"no row matches {args.only!r}")

    results: dict[str, dict[str, Record]] = {}
    for start in range(0, len(tasks), args.jobs):
        for worker in run_together(tasks[start : start + args.jobs], args):
            results.setdefault(worker.row, {})[worker.compiler] = worker.record
        if args.json:
            Path(args.json).write_text(json.dumps(results, indent=1))
    if not args.quick:
        report(results)
    faults = [(row, name, f) for row in results for name, record in results[row].items() for f in record["faults"]]
    for row, compiler, fault in faults:
        print(f"FAULT {compiler} {row}: {fault}")
    sys.exit(any(compiler == "tegula" for _, compiler, _ in faults))


if __name__ == "__main__":
    main()
