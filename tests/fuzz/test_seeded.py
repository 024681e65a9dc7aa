"""The part of the fuzzer that always runs, and checks of the fuzzer itself."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tegula import _core
from tegula.errors import OutOfResources

from ..conftest import devices
from .cases import FAMILIES, IMPORTS, Case, Run, new_case, write_kernel
from .compare import compare, execute, runnable
from .shrink import shrink

COUNTS = {"general": 140, "floats": 40, "rows": 100, "dots": 40, "shapes": 50, "products": 30, "attention": 12}
COUNTS |= {"overlaps": 120, "shifts": 120, "tables": 60, "extremes": 250, "waits": 150, "barriers": 20, "repeats": 150}
COUNTS |= {"trips": 120}
# The family in which to look for each pass that can be skipped.
REACHED_BY = {
    "general": "simplify merge-common fold-ranges remove-dead-code unroll-loops hoist-invariants "
    "fuse-floats guard-signs load-read-only merge-bounds",
    "rows": "share-divisors align-rows prefetch-loads announce-loads",
    "dots": "count-loops fold-accumulators drop-unit-axes skip-trips reorder-trips",
    "products": "fit-warps load-by-tma load-by-producer store-by-tma order-programs pipeline-loops stagger-dots "
    "delay-stores pair-blocks guard-lines carry-offsets trim-buffers",
    "attention": "guard-scales skip-masks take-turns deepen-rings specialize-warps",
    "overlaps": "guard-overlaps relax-atomics announce-epilogues",
    "tables": "test-alignment build-maps",
    "repeats": "halve-exponents",
}
REQUIRED = (
    "expand-descriptors expand-scaled-dots "
    "split-gathers pad-extents read-once plan-kernel place-gates make-windows stage-operands load-ahead compact-loops "
    "split-roles stage-stores copy-ahead assign-layouts place-moves plan-trips defer-steps order-trips choose-widths "
    "place-dot-waits plan-slots size-rings allocate-shared insert-barriers plan-timing mark-turns defer-stores "
    "describe-maps plan-grid plan-epilogues plan-blocks divide-registers inline-libdevice"
)


@pytest.mark.parametrize(("family", "seed"), [(family, seed) for family in FAMILIES for seed in range(COUNTS[family])])
def test_the_executors_agree(family, seed, request):
    case = new_case(family, seed, [name.partition(":")[0] for name in devices(request.config)])
    outcome = compare(case)
    again = f"python -m tests.fuzz --families {family} --seed {seed} --count 1"
    assert outcome.verdict == "agrees", f"{outcome.run}: {outcome.detail}\nto shrink it: {again}"


@pytest.mark.parametrize("name", [name for name in _core.pass_names() if name not in REQUIRED.split()])
def test_each_optional_pass_changes_one_of_those_kernels(name, tmp_path):
    (family,) = (family for family, names in REACHED_BY.items() if name in names.split())

    def is_changed(seed):
        path = tmp_path / f"kernel_{seed}.py"
        path.write_text(write_kernel(family, seed))
        launch = runpy.run_path(str(path))["launch"]
        device = "sim:sm_80" if name == "stagger-dots" else "sim"
        try:
            compiled = [execute(launch, seed, Run(device, skipped))[1] for skipped in [(), (name,)]]
        except OutOfResources:
            return False
        return compiled[0].last_variant == "fast" and compiled[0].asm["ptx"] != compiled[1].asm["ptx"]

    assert any(map(is_changed, range(COUNTS[family])))


TELLS_TARGETS_APART = """\
@tegula.jit
def kernel(In, Out, Other, trips):
    lanes = tl.arange(0, 8)
    tl.store(Other + lanes, lanes)
    for i in range(trips):
        x1 = tl.load(In + lanes)
        x2 = (x1 + tl.target_info.cuda_capability_geq(9, 0)) * 3
        tl.store(Out + lanes, x2)


def launch(new):
    In, Out, Other = (new(8, i32, 0, 9) for _ in range(3))
    return kernel[(1,)](In, Out, Other, 2)
"""


def test_a_difference_is_found_and_shrinks_to_a_file_that_shows_it(tmp_path):
    case = Case(IMPORTS + TELLS_TARGETS_APART, 0, [Run("sim:sm_80")])
    small = shrink(case.text, lambda text: compare(case._replace(text=text)).verdict == "differs")
    assert "def kernel(Out):" in small and "range(trips)" not in small
    (tmp_path / "small.py").write_text(runnable(case._replace(text=small)))
    command = [sys.executable, "-c", f"import runpy; runpy.run_path({str(tmp_path / 'small.py')!r}, None, '__main__')"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (result.returncode, result.stdout.split()[0]) == (1, "differs")


BATCH = """\
@tegula.jit
def kernel(In, Out):
    me = tl.program_id(0)
    tl.store(Out + me, tl.sum(tl.load(In + me * 8 + tl.arange(0, 8))) * ({factor}))


def launch(new):
    programs = new.vary(2, 3, 4, 5, 6, 7, 8, 9)
    return kernel[(programs,)](new.copies(programs, (1, 8), 8, 0, f32, 2, 1), new.places(programs, (1, 1), 1, 0, f32))


def estimate(In):
    return [In.sum()]
"""


@pytest.mark.parametrize(
    ("factor", "verdict"),
    [("1", "agrees"), ("1 + me / 1e6", "differs"), ("1 + tl.num_programs(0) / 1e6", "differs"), ("0.9", "Inaccurate")],
)
def test_a_batch_must_repeat_its_bits_and_stay_near_the_estimate(factor, verdict):
    assert compare(Case(IMPORTS + BATCH.format(factor=factor), 0, [Run("cpu")])).verdict == verdict
