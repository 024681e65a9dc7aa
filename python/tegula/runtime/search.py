"""Finding the fastest of some launches: compiling them all at once, and then timing the close ones the most."""

import math
import os
import queue
import statistics
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from tegula import _core
from tegula.runtime.caller import launch_error

Entry = TypeVar("Entry")

_LEAST_COMPILE_LIMIT = 3.0  # seconds
_COMPILE_LIMIT_IN_MEDIANS = 8
_QUIET_SECONDS = 0.3

# Each round: its trials of each entry, how much slower than the leader an entry may then be, and how many may go on.
_ROUNDS = ((1, 4.0, None), (1, 1.25, 16), (2, 1.08, 8), (4, 1.03, 4), (8, 1.01, 3), (16, 1.0, 1))
_FIRST_LAUNCH_MS = 10  # that the driver may take to set a kernel up


def cores() -> int:
    return len(os.sched_getaffinity(0))


class Progress:
    """One line on a terminal, for work that takes long enough to notice. It is wiped at the end."""

    def __init__(self, title: str) -> None:
        self._title, self._width = title, 0
        self._due = time.monotonic() + _QUIET_SECONDS if sys.stderr and sys.stderr.isatty() else math.inf

    def show(self, state: str) -> None:
        if time.monotonic() >= self._due:
            self._write(f"{self._title}: {state}")
            self._due = time.monotonic() + 0.1

    def _write(self, line: str) -> None:
        print(f"\r{line:{self._width}}\r", end="", file=sys.stderr, flush=True)
        self._width = len(line)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._width:
            self._write("")


class Job:
    """What became of compiling one launch."""

    def __init__(self, launch: _core.HeldLaunch) -> None:
        self.launch = launch
        self.error: Exception | None = None
        self.is_repeat = False  # another launch runs the same code on the same grid
        self.is_abandoned = False
        self.started, self.seconds = math.inf, math.inf

    @property
    def is_over(self) -> bool:
        return self.is_abandoned or self.seconds < math.inf

    @property
    def is_ready(self) -> bool:
        return self.seconds < math.inf and not (self.error or self.is_repeat or self.is_abandoned)

    def abandon(self) -> None:
        self.is_abandoned = True
        self.launch.abandon()


def _compile_limit() -> float | None:
    if not (text := _core.setting("TUNING_COMPILE_LIMIT")):
        return None
    try:
        return float(text)
    except ValueError:
        raise launch_error(f"TEGULA_TUNING_COMPILE_LIMIT must be a number of seconds, not {text!r}") from None


class Compilers:
    """Schedules, assembles and loads launches on all cores, while the caller runs the front end for the next ones."""

    def __init__(self, skips_repeats: bool) -> None:
        self._skips_repeats, self._limit = skips_repeats, _compile_limit()
        self._jobs: list[Job] = []
        self._waiting: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._firsts: dict[str, Job] = {}
        self._changed = threading.Event()
        self._threads = 0

    def add(self, launch: _core.HeldLaunch) -> Job:
        self._jobs.append(job := Job(launch))
        self._waiting.put(job)
        if self._threads < cores():
            self._threads += 1
            threading.Thread(target=self._work, name="tegula-compiler").start()
        return job

    def _work(self) -> None:
        while job := self._waiting.get():
            job.started = time.monotonic()
            try:
                if self._skips_repeats and not job.is_abandoned:
                    job.is_repeat = self._firsts.setdefault(job.launch.fingerprint(), job) is not job
                if not job.is_repeat and not job.is_abandoned:
                    job.launch.prepare()
            except Exception as error:
                job.error = error
            job.seconds = time.monotonic() - job.started
            self._changed.set()

    def finish(self, progress: Progress, ahead: int = 0) -> None:
        """Waits for all jobs but `ahead`. Once any is ready, gives up those that take far longer than is usual."""
        while len(left := [job for job in self._jobs if not job.is_over]) > ahead:
            progress.show(f"compiled {len(self._jobs) - len(left)} of {len(self._jobs)}")
            if usual := [job.seconds for job in self._jobs if job.is_ready]:
                limit = self._limit or max(_LEAST_COMPILE_LIMIT, _COMPILE_LIMIT_IN_MEDIANS * statistics.median(usual))
                for job in left:
                    if time.monotonic() - job.started > limit:
                        job.abandon()
            self._changed.wait(0.1)
            self._changed.clear()

    def __enter__(self) -> "Compilers":
        return self

    def __exit__(self, *exception: object) -> None:
        for job in self._jobs:
            if not job.is_over:
                job.abandon()
        for _ in range(self._threads):
            self._waiting.put(None)


def race(
    entries: Sequence[Entry], measure: Callable[[list[Entry]], list[float]], budget_ms: float, progress: Progress
) -> dict[int, float]:
    """The time of each entry by its index, the winner's first. `measure` runs each that it is given, and times it.

    Entries take turns, so that a change of the clock's speed treats all alike. Disturbances only ever add time, so one
    drops out when even its best trial is clearly slower than the leader's typical one. With a budget of 0 each runs
    once; otherwise twice, and then while the budget lasts.
    """
    times: list[list[float]] = [[] for _ in entries]
    alive, out = list(range(len(entries))), list[int]()

    def typical(index: int) -> float:
        return statistics.median(times[index][1:] or times[index])

    start = time.monotonic()
    for number, (trials, margin, most) in enumerate(_ROUNDS if budget_ms else _ROUNDS[:1]):
        if number > 1:
            left = budget_ms - 1e3 * (time.monotonic() - start)
            trials = min(trials, int(left / max(sum(map(typical, alive)), 1e-6)))
        if len(alive) == 1 or trials < 1:
            break
        progress.show(f"timing {len(alive)} of {len(entries)}")
        for index, ms in zip(alive * trials, measure([entries[index] for index in alive * trials]), strict=True):
            times[index].append(ms)
        ranked = sorted(alive, key=typical)
        limit = typical(ranked[0]) * margin + (0 if number else _FIRST_LAUNCH_MS)
        alive = [index for index in ranked if min(times[index]) <= limit][:most]
        out = [index for index in ranked if index not in alive] + out
    return {index: typical(index) if times[index] else math.nan for index in alive + out}
