"""The table of a profile."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from tegula import _core, figures
from tegula.profile.events import Event, Trace
from tegula.testing.hardware import operations_per_clock

_COUNTING_SECONDS = 5.0  # for all the distinct launches together

_TENSOR_SPEEDS = {"f16": 1, "bf16": 1, "tf32": 0.5, "f8e4": 2, "f8e5": 2, "i8": 2}


class Work(NamedTuple):
    bytes: float
    operations: dict[str, float]  # a kernel's dots by their operands' type; or if it has none, its arithmetic under ""


def count_work(trace: Trace) -> None:
    """Gives each timed launch its `work`, which is None where only the data could tell."""
    launches = [launch for launch in trace.launches if "duration" in launch and not launch["is_trial"]]
    counters = {key: _core.WorkCounter.of(trace.kernels[key]["tile"]) for key in {each["key"] for each in launches}}
    seconds = min(_COUNTING_SECONDS / max(len({(each["key"], *each["grid"]) for each in launches}), 1), 0.5)
    for launch in launches:
        launch["work"] = None
        if counter := counters[launch["key"]]:
            moved, operations = counter.count(launch["grid"], [word % 2**64 for word in launch["arguments"]], seconds)
            launch["work"] = Work(moved, {name: count for name, count in operations.items() if name} or operations)


def _least_seconds(work: Work, gpu: Event) -> float | None:
    """What the operations would take at the GPU's peak."""
    if not gpu["hertz"] or "f64" in work.operations:
        return None
    tensor, plain = operations_per_clock(gpu["capability"])
    clocks = sum(
        count / (tensor * _TENSOR_SPEEDS[name] if name in _TENSOR_SPEEDS else plain)
        for name, count in work.operations.items()
    )
    return float(clocks / gpu["multiprocessors"] / gpu["hertz"])


def _covered(spans: list[Event]) -> int:
    """The nanoseconds in which a process was within any of them."""
    total, reached = 0, dict[int, int]()
    for span in sorted(spans, key=lambda span: span["start"]):
        end, before = span["start"] + span["duration"], reached.get(span["process"], 0)
        total += max(end - max(span["start"], before), 0)
        reached[span["process"]] = max(end, before)
    return total


@dataclass
class _Row:
    launches: int = 0
    timed: int = 0
    nanoseconds: int = 0
    counted_seconds: float = 0  # of the launches whose work is known
    bytes: float = 0
    operations: float = 0
    memory_seconds: float = 0  # at the GPU's peaks
    compute_seconds: float = 0

    def add(self, launch: Event, gpu: Event | None) -> None:
        self.launches += 1
        self.timed += "duration" in launch
        self.nanoseconds += launch.get("duration", 0)
        if not (work := launch.get("work")):
            return
        self.counted_seconds += 1e-9 * launch["duration"]
        self.bytes += work.bytes
        self.operations += sum(work.operations.values())
        if gpu:
            self.memory_seconds += work.bytes / (gpu["memory_bytes_per_second"] or float("inf"))
            self.compute_seconds += _least_seconds(work, gpu) or 0

    def cells(self, all_nanoseconds: int) -> list[str]:
        def achieved(amount: float, unit: str, least_seconds: float) -> list[str]:
            if not self.counted_seconds:
                return ["?" if self.timed else "-", "-"]
            share = f"{least_seconds / self.counted_seconds:.0%}" if least_seconds else "-"
            return [figures.rate(amount / self.counted_seconds, unit) if amount else "-", share]

        times = ["-"] * 3
        if self.nanoseconds:
            total, share = figures.duration(self.nanoseconds), f"{self.nanoseconds / all_nanoseconds:.0%}"
            times = [total, share, figures.duration(self.nanoseconds / self.timed)]
        memory = achieved(self.bytes, "B", self.memory_seconds)
        return [str(self.launches), *times, *memory, *achieved(self.operations, "FLOP", self.compute_seconds)]


def _limits(gpu: Event) -> str:
    text = f"{gpu['name']}: peaks of {figures.rate(gpu['memory_bytes_per_second'], 'B')}"
    if seconds := _least_seconds(Work(0, {"f16": 1}), gpu):
        text += f" and {figures.rate(1 / seconds, 'FLOP')} (16-bit dots), at {gpu['hertz'] / 1e9:.2f} GHz"
    return text


def summary(trace: Trace) -> str:
    rows: dict[tuple[str, str], _Row] = defaultdict(_Row)
    for launch in trace.launches:
        if not launch["is_trial"]:
            gpu = trace.kernels[launch["key"]].get("gpu") if "gpu" in launch else None
            rows[launch["name"], launch["device"]].add(launch, gpu)
    for name in {span["name"] for span in trace.compiles} - {name for name, _ in rows}:
        rows[name, "-"] = _Row()
    if not rows:
        return "no kernel was compiled or launched"

    table = [["kernel", "device", "launches", "time", "share", "each", "memory", "of peak", "compute", "of peak"]]
    table[0] += ["compiling", "tuning"]
    all_nanoseconds, seen = sum(row.nanoseconds for row in rows.values()), set()
    for (name, device), row in sorted(rows.items(), key=lambda item: (-item[1].nanoseconds, item[0])):
        compiles, tunings = (
            [span for span in spans if span["name"] == name and name not in seen]
            for spans in (trace.compiles, trace.tunings)
        )
        seen.add(name)
        spent = (_covered(compiles), _covered(compiles + tunings) - _covered(compiles))
        table.append(
            [name, device, *row.cells(all_nanoseconds), *(figures.duration(ns) if ns else "-" for ns in spent)]
        )

    notes = sorted({_limits(kernel["gpu"]) for kernel in trace.kernels.values() if "gpu" in kernel})
    if captured := sum(row.launches - row.timed for row in rows.values()):
        notes.append(f"launches that CUDA graphs captured have no time, and replays are not seen: {captured}")
    if any("?" in row for row in table):
        notes.append("?: how much it does depends on its data")
    return "\n".join([figures.table(table, left=2), *notes])
