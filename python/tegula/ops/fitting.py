"""Times products on a GPU, and fits the model to such times. The second needs no GPU."""

import contextlib
import itertools
import math
import random
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tegula
import tegula.language as tl
from tegula import _core
from tegula.errors import TegulaError
from tegula.ops import model, products
from tegula.ops.kernels.matmul import fill_randomly
from tegula.ops.model import LINE_BYTES, Machine, Plan, Product
from tegula.runtime import records
from tegula.runtime.search import Compilers, Job, Progress, cores

TIMES = records.Format("tegula matmul times", 2)

_MATRIX_BYTES = 192 << 20
_MOST_FLOPS = 3e11  # a longer product teaches no more
_SLOWEST_WORTH_TIMING = 2.0  # times the best plan's, by the model
_PRODUCTS_AT_ONCE, _LEADING_PLANS, _RANDOM_PLANS, _TRIALS = 32, 5, 4, 3
_HELD_OUT = 5  # one product in so many


class Sample(NamedTuple):
    product: Product
    plan: Plan
    seconds: float


class _Kind(NamedTuple):
    """Each takes its own set of kernels, so there are few."""

    weight: int
    operand_bytes: int
    b_is_along_k: bool = True
    odd_k: int = 0  # beyond a multiple of 16
    odd_n: int = 0


_KINDS = (_Kind(7, 2), _Kind(5, 2, False), _Kind(2, 2, odd_k=8), _Kind(1, 2, odd_n=3), _Kind(2, 1), _Kind(2, 4))
_DTYPES = {1: tl.float8e4nv, 2: tl.bfloat16, 4: tl.float32}


class _Buffer:
    def __init__(self, device: str, dtype: Any, size: int) -> None:
        self._memory, self.dtype = _core.GpuMemory(device, size), dtype

    def data_ptr(self) -> int:
        return self._memory.data_ptr()


class _Workbench:
    """Memory for every product that is timed."""

    def __init__(self, device: str, machine: Machine) -> None:
        self.sizes = {size for size in _DTYPES if size > 1 or machine.capability >= 89}
        self._operands = {size: [_Buffer(device, _DTYPES[size], _MATRIX_BYTES) for _ in "ab"] for size in self.sizes}
        self._result, self._parts = (_Buffer(device, tl.float32, _MATRIX_BYTES) for _ in range(2))
        # Zeros would draw less power, and so run faster than real data.
        for size, buffers in self._operands.items():
            for seed, buffer in enumerate(buffers):
                fill_randomly[(_MATRIX_BYTES // size // 1024,)](buffer, seed + 2, 1024)

    def hold(self, product: Product, plan: Plan) -> list[_core.HeldLaunch]:
        (a, b), n, k = self._operands[product.operand_bytes], product.n, product.k
        result = tegula.reinterpret(self._result, _DTYPES[product.result_bytes])
        matrices = (
            (a, (None, k, 1)),
            (b, (None, 1, k) if product.b_is_along_k else (None, n, 1)),
            (result, (None, n, 1)),
        )
        return [
            kernel._dispatcher.hold(grid, arguments, options)
            for kernel, grid, arguments, options in products.launches(product, plan, *matrices, self._parts)
        ]


def _random_products(sizes: set[int], chance: random.Random) -> Iterator[Product]:
    """Every order of magnitude is as likely as any other. Half of the extents are round, as those of networks are."""

    def extent(least: int, most: int) -> int:
        unit = chance.choice((16, 128))
        found = round(math.exp(chance.uniform(math.log(least), math.log(most))))
        return found // unit * unit or found // 16 * 16

    kinds = [kind for kind in _KINDS if kind.operand_bytes in sizes]
    while True:
        _, size, b_is_along_k, odd_k, odd_n = chance.choices(kinds, [kind.weight for kind in kinds])[0]
        m, n = chance.sample([extent(16, 16384), extent(256, 16384)], 2)
        n, k = n + odd_n, extent(128, 65536) + odd_k
        a_alignment, b_alignment = (math.gcd(pitch * size, LINE_BYTES) for pitch in (k, k if b_is_along_k else n))
        product = Product(1, m, n, k, size, max(size, 2), False, True, a_alignment, b_is_along_k, b_alignment)
        fits = max(m * k * size, n * k * size, m * n * product.result_bytes) <= _MATRIX_BYTES
        if fits and 2 * m * n * k <= _MOST_FLOPS:
            yield product


def contenders(guide: _core.MatmulModel, product: Product, chance: random.Random) -> list[Plan]:
    """The plans that may well be the fastest: the model's first few, the best for each tile, and some by chance."""
    plans = model.ranked(guide, product)
    limit = _SLOWEST_WORTH_TIMING * guide.seconds(product, plans[0])
    plans = [plan for plan in plans if guide.seconds(product, plan) <= limit]
    by_tile = {(*plan[:6], plan.transposes): plan for plan in reversed(plans)}
    others = chance.sample(plans, min(_RANDOM_PLANS, len(plans)))
    return list(dict.fromkeys([*plans[:_LEADING_PLANS], *by_tile.values(), *others]))


def gather(device: str, seconds: float) -> list[Sample]:
    """Times random products until the seconds are over or Ctrl-C is pressed. Compiling counts towards them."""
    deadline, machine, chance = time.monotonic() + seconds, model.machine_of(device), random.Random(0)
    guide, bench = _core.MatmulModel(machine, {}), _Workbench(device, machine)
    drawn, samples = _random_products(bench.sizes, chance), list[Sample]()
    jobs: dict[str, Job] = {}
    with (
        contextlib.suppress(KeyboardInterrupt),
        Progress(f"timing products on {machine.name}") as progress,
        Compilers(skips_repeats=False) as compilers,
        contextlib.closing(_core.Stopwatch()) as stopwatch,
    ):
        while time.monotonic() < deadline:
            work: list[tuple[Product, dict[Plan, list[_core.HeldLaunch]]]] = []
            for product in itertools.islice(drawn, _PRODUCTS_AT_ONCE):
                if work and time.monotonic() > deadline:
                    break
                plans = contenders(guide, product, chance)
                work.append((product, {plan: bench.hold(product, plan) for plan in plans}))
                for launch in itertools.chain(*work[-1][1].values()):
                    if launch.key() not in jobs:
                        jobs[launch.key()] = compilers.add(launch)
                compilers.finish(progress, ahead=2 * cores())
            compilers.finish(progress)
            for product, held in work:
                ready = {plan: each for plan, each in held.items() if all(jobs[x.key()].is_ready for x in each)}
                for launches in [*ready.values()] * _TRIALS:
                    stopwatch.run(launches)
                times = stopwatch.collect()
                for i, plan in enumerate(ready):
                    samples.append(Sample(product, plan, round(statistics.median(times[i :: len(ready)]) / 1e3, 9)))
                progress.show(f"{len(samples)} times, {max(deadline - time.monotonic(), 0):.0f} s left")
    if not samples and (errors := [job.error for job in jobs.values() if job.error and not job.is_abandoned]):
        raise errors[0]
    return samples


def save_times(path: Path, machine: Machine, samples: list[Sample]) -> None:
    TIMES.write(
        path,
        indent=None,
        tegula=tegula.__version__,
        machine=machine._asdict(),
        columns=[*Product._fields, *Plan._fields, "seconds"],
        rows=[[*product, *plan, seconds] for product, plan, seconds in samples],
    )


def _sample_of(row: dict[str, Any]) -> Sample:
    def taken(kind: Any) -> Any:
        types = kind.__annotations__
        if any(type(row[name]) is not types[name] or not 0 <= row[name] < 1 << 24 for name in kind._fields):
            raise ValueError(f"a number is out of range in {row}")
        return kind._make(row[name] for name in kind._fields)

    product, plan, seconds = taken(Product), taken(Plan), float(row["seconds"])
    is_work = plan.whole_tiles or plan.split_tiles * plan.parts
    if not (all(product[:6]) and all(plan[:6]) and is_work and 0 < seconds < math.inf):
        raise ValueError(f"a number is out of range in {row}")
    return Sample(product, plan, seconds)


def load_times(path: Path) -> tuple[Machine, list[Sample]]:
    record = TIMES.read(path)
    try:
        machine = Machine._make(Machine.__annotations__[name](record["machine"][name]) for name in Machine._fields)
        if not all(0 < figure < math.inf for figure in machine[1:]) or max(machine[1:3]) >= 1 << 16:
            raise ValueError(f"a number is out of range in {machine}")
        return machine, [_sample_of(dict(zip(record["columns"], row, strict=True))) for row in record["rows"]]
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise TegulaError(f"{path} is damaged: {type(error).__name__}: {error}") from None


class Fit(NamedTuple):
    """With the mean speed of the first choice against that of the fastest plan, on products that the fit never saw."""

    factors: dict[str, float]
    fitted_products: int
    unseen_products: int
    speed_without: float
    speed_with: float

    def save(self, path: Path, machine: Machine) -> None:
        model.FIT.write(path, model=_core.MatmulModel.version, machine=machine._asdict(), **self._asdict())


def fit(machine: Machine, samples: list[Sample]) -> Fit:
    by_product: dict[Product, list[Sample]] = {}
    for sample in samples:
        by_product.setdefault(sample.product, []).append(sample)
    groups = list(by_product.values())
    if len(groups) < 4 * _HELD_OUT:
        raise TegulaError(f"a fit needs the times of {4 * _HELD_OUT} products, and there are {len(groups)}")
    unseen = groups[::_HELD_OUT]
    del groups[::_HELD_OUT]

    def speed_under(factors: dict[str, float]) -> float:
        guide = _core.MatmulModel(machine, factors)
        return statistics.mean(
            min(sample.seconds for sample in group) / min(group, key=lambda x: guide.seconds(*x[:2])).seconds
            for group in unseen
        )

    found = _core.MatmulModel(machine, {}).fit([*itertools.chain(*groups)])
    factors = {name: round(factor, 4) for name, factor in found.items()}
    return Fit(factors, len(groups), len(unseen), speed_under({}), speed_under(factors))
