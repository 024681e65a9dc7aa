"""Runs a kernel on `cpu` with no optimisation, and holds other runs to that."""

import os
import re
import runpy
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from tegula import _core
from tegula.errors import InternalError, OutOfResources, TegulaError

from ..kernels.arrays import check
from .cases import Run

UNOPTIMISED = Run("cpu", tuple(_core.pass_names()))


class Outcome(NamedTuple):
    verdict: str  # "agrees", "invalid" if the reference refuses the kernel, or how it failed
    detail: str = ""
    run: Run | None = None  # that failed
    notes: frozenset = frozenset()  # what the schedules did, without lines and numbers


def execute(launch, seed, run):
    """All of the launch's arrays afterwards, and the compiled kernel."""
    rng, arrays = np.random.default_rng(seed), []

    def new(size, dtype, low, high):
        numbers = rng.integers(low, high, size, endpoint=True).astype(dtype)
        room = np.empty(numbers.nbytes + 256, np.uint8)  # so that the alignment is the same in each run
        arrays.append(
            np.frombuffer(memoryview(room)[-room.ctypes.data % 256 :][: numbers.nbytes], np.uint8).view(dtype)
        )
        arrays[-1][:] = numbers
        return arrays[-1]

    settings = {"DEVICE": run.device, "SKIP_PASSES": ",".join(run.skipped), "VERIFY": 1}
    settings |= {"SIM_SEED": seed, "SIM_GLOBAL_RACES": 1, "SIM_MULTIPROCESSORS": run.multiprocessors}
    with mock.patch.dict(os.environ, {f"TEGULA_{name}": str(value) for name, value in settings.items()}):
        return arrays, launch(new)


def notes_of(compiled):
    if compiled.last_variant != "fast":
        return {f"a guard failed, so it ran as `{compiled.last_variant}`"}
    texts = (re.sub(r"^\S+:\d+: ", "", note).partition(":")[0] for note in compiled.metadata.notes)
    return {re.sub(r"\d+", "N", text) for text in texts}


def compare_module(module, seed, runs):
    try:
        wanted, _ = execute(module["launch"], seed, UNOPTIMISED)
        if "reference" in module:
            check(wanted[-1], module["reference"](*wanted), what="against NumPy")
    except (InternalError, AssertionError) as error:
        return Outcome(type(error).__name__, str(error), UNOPTIMISED)
    except TegulaError as error:
        return Outcome("invalid", str(error))
    notes = set()
    for run in runs:
        try:
            arrays, compiled = execute(module["launch"], seed, run)
            for index, (got, want) in enumerate(zip(arrays, wanted)):
                if got.tobytes() != want.tobytes():  # zeros may still differ only in sign
                    check(got, want, what=f"array {index}")
            notes |= notes_of(compiled) if run.device != "cpu" else set()
        except OutOfResources:
            notes.add(f"too large for {run.device}")
        except (TegulaError, AssertionError) as error:
            return Outcome("differs" if isinstance(error, AssertionError) else type(error).__name__, str(error), run)
    return Outcome("agrees", notes=frozenset(notes))


def compare(case):
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, TEGULA_CACHE_DIR=folder):
        path = Path(folder, "random_kernel.py")
        path.write_text(case.text)
        return compare_module(runpy.run_path(str(path)), case.seed, case.runs)


def runnable(case):
    """A file that repeats the case, with the project's root on PYTHONPATH."""
    return f"""{case.text}

if __name__ == "__main__":
    from tests.fuzz.compare import Run, compare_module

    outcome = compare_module(globals(), {case.seed}, {case.runs})
    print(outcome.verdict, outcome.detail)
    raise SystemExit(outcome.verdict != "agrees")
"""
