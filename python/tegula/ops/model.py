"""Chooses the kernels for a product by the model in `src/model`, corrected by a fit where the GPU has one."""

import functools
import math
import warnings
from pathlib import Path
from typing import NamedTuple

from tegula import _core
from tegula.errors import TegulaError
from tegula.runtime import records

SHIPPED_FITS = Path(__file__).with_name("fits")
FIT = records.Format("tegula matmul fit", 1)

LINE_BYTES = 128  # of the cache


class Product(NamedTuple):
    """The C++ side reads the fields of this and the next two by position. `src/model` explains them."""

    batch: int
    m: int
    n: int
    k: int
    operand_bytes: int = 2
    result_bytes: int = 2
    is_exact: bool = False
    a_is_along_k: bool = True
    a_alignment: int = LINE_BYTES
    b_is_along_k: bool = True
    b_alignment: int = LINE_BYTES


class Plan(NamedTuple):
    rows: int
    columns: int
    depth: int
    warps: int
    stages: int
    blocks: int
    whole_tiles: int
    split_tiles: int
    parts: int
    steps: int
    transposes: bool

    @property
    def partial_sums(self) -> int:
        return self.parts * self.split_tiles * self.rows * self.columns


class Machine(NamedTuple):
    name: str
    capability: int
    multiprocessors: int
    memory_bytes_per_second: float
    cache_bytes: float


def machine_of(device: str) -> Machine:
    return Machine(*_core.machine_of(device))


def fit_path(machine: Machine) -> Path:
    """Where `tegula tune` leaves the fit."""
    return records.folder() / f"matmul-{records.as_file_name(machine.name)}.json"


def factors_for(machine: Machine) -> dict[str, float]:
    """Those of the user's own fit, or else of the one that ships. Without either there are none."""
    own = fit_path(machine)
    for path in (own, SHIPPED_FITS / own.name):
        if not path.exists():
            continue
        try:
            fit = FIT.read(path)
            if fit["model"] == _core.MatmulModel.version and all(0 < x < math.inf for x in fit["factors"].values()):
                return dict(fit["factors"])
        except (TegulaError, LookupError, TypeError, AttributeError):
            pass
        warnings.warn(f"{path} is no fit for this version of Tegula; `tegula tune` makes one", stacklevel=1)
    return {}


@functools.cache
def model_of(device: str) -> _core.MatmulModel:
    machine = machine_of(device)
    return _core.MatmulModel(machine, factors_for(machine))


def ranked(model: _core.MatmulModel, product: Product) -> list[Plan]:
    """All plans, the fastest by the model first."""
    return sorted(map(Plan._make, model.plans(product)), key=functools.partial(model.seconds, product))


def choose(product: Product, device: str) -> Plan:
    return Plan._make(model_of(device).best(product))
