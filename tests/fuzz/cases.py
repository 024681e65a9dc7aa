"""What a seed stands for: a kernel of some family, and the runs that must agree on it."""

import contextlib
import itertools
import random
from typing import NamedTuple

from tegula import _core

from .dots import Dots
from .extremes import Extremes
from .floats import Floats
from .general import General
from .overlaps import Overlaps
from .repeats import Repeats
from .rows import Rows
from .shapes import Chain
from .shifts import Shifts
from .source import TooLarge
from .tables import Tables
from .trips import Trips
from .tuned import Attention, Product
from .waits import Barriers, Waits

FAMILIES = {
    "general": General,
    "floats": Floats,
    "rows": Rows,
    "dots": Dots,
    "shapes": Chain,
    "products": Product,
    "attention": Attention,
    "overlaps": Overlaps,
    "shifts": Shifts,
    "tables": Tables,
    "extremes": Extremes,
    "waits": Waits,
    "barriers": Barriers,
    "repeats": Repeats,
    "trips": Trips,
}

IMPORTS = """\
import numpy as np

import tegula
import tegula.language as tl
from tegula.tools.tensor_descriptor import TensorDescriptor
from tests.kernels.arrays import bf16, f8e4, f8e5, f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64


"""


class Run(NamedTuple):
    device: str
    skipped: tuple = ()  # passes
    multiprocessors: int = 2  # few, so that persistent blocks loop


class Case(NamedTuple):
    text: str  # of a module; see `Source.module`
    seed: int  # of the arrays, and of the simulator's order of warps
    runs: list


def write_kernel(family, seed):
    for attempt in itertools.count():
        with contextlib.suppress(TooLarge):
            return IMPORTS + FAMILIES[family](f"{seed}/{attempt}").write()


def new_case(family, seed, kinds):
    """`kinds` are those of the executors to run it on."""
    rng = random.Random(f"{family}/{seed}")
    skipped = tuple(name for name in _core.pass_names() if rng.random() < 0.2)
    other = rng.choice([Run(f"sim:{rng.choice(FAMILIES[family].targets)}")] * 2 + [Run("sim", skipped)])
    runs = [Run("cpu"), Run("sim", (), rng.choice([1, 2, 3])), other, Run("cuda")]
    return Case(write_kernel(family, seed), seed, [run for run in runs if run.device.partition(":")[0] in kinds])
