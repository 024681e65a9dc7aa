"""Which block runs which program."""

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.errors import ExecutionError

from ..kernels.arrays import f16, f32, i32, whole

SORTED, KEPT = "the longest programs start first", "not persistent: the loop's length differs between programs"
ROWS, SIDE = 64, 16


@pytest.fixture(autouse=True)
def on_the_simulator(monkeypatch):
    monkeypatch.setenv("TEGULA_DEVICE", "sim")


@tegula.jit
def place_of(n, PLACE: tl.constexpr):
    pid = tl.program_id(0)
    if PLACE == "reversed":
        return tl.num_programs(0) - 1 - pid
    elif PLACE == "%":
        return pid % n
    elif PLACE == "% 8":
        return pid % 8
    elif PLACE == "//":
        return pid // n
    elif PLACE == "//%":
        return pid // 2 % n
    elif PLACE == "rest":
        return pid - pid // n * n
    elif PLACE == "scattered":
        return pid * 5 % n
    else:
        return tl.program_id(PLACE)


@tegula.jit
def uneven(A, B, Out, Log, Table, n, steps, PLACE: tl.constexpr, SHAPE: tl.constexpr):
    """`Log` counts the programs that ran, and then has each one's place among them."""
    me = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
    place, first, last = place_of(n, PLACE), 0, steps
    if SHAPE == "returns" and place >= steps:
        return
    if SHAPE in ("grows", "window", "returns", "while"):
        last = min(place + 1, steps)
    if SHAPE == "window":
        first = max(place - 2, 0)
    if SHAPE == "shrinks":
        first = place
    if SHAPE == "shifts":
        first, last = place, place + n
    if SHAPE == "loaded":
        last = min(place + 1, tl.load(Table + me))
    rows, side = tl.arange(0, 64)[:, None], tl.arange(0, 16)
    acc = tl.zeros((64, 16), tl.float32)
    b = tl.load(B + side[:, None] * 16 + side[None, :])
    if SHAPE == "while":
        while first < last:
            acc = tl.dot(tl.load(A + (first * 64 + rows) * 16 + side[None, :]), b, acc)
            first += 1 + first // steps
    else:
        for i in range(first, last):
            if SHAPE == "breaks" and i > place:
                break
            if SHAPE != "skips" or i <= place:
                acc = tl.dot(tl.load(A + (i * 64 + rows) * 16 + side[None, :]), b, acc)
    tl.store(Out + me * 64 + tl.arange(0, 64), tl.sum(acc, 1))
    tl.store(Log + 1 + me, tl.atomic_add(Log, 1, sem="relaxed"))


def run(grid, place=0, shape="grows", n=3, steps=6):
    """The notes, and the programs in the order of their ends. Results are checked against the CPU's."""
    programs = int(np.prod(grid))
    a, b, table = whole(((steps + programs) * ROWS, SIDE), f16), whole((SIDE, SIDE), f16), np.full(programs, steps, i32)
    outputs = []
    for device in ("cpu", "sim"):
        out, log = np.zeros((programs, ROWS), f32), np.zeros(programs + 1, i32)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TEGULA_DEVICE", device)
            compiled = uneven[grid](a, b, out, log, table, n, steps, place, shape)
        outputs.append((out, log[0]))
    np.testing.assert_array_equal(outputs[0][0], outputs[1][0])
    assert outputs[0][1] == outputs[1][1]
    return {note.split(": ", 1)[1] for note in compiled.last.metadata.notes}, np.argsort(log[1:])


@pytest.mark.parametrize(
    ("grid", "place", "shape", "slope"),
    [
        ((4,), 0, "grows", "grow along axis 0"),
        ((4,), "reversed", "grows", "shrink along axis 0"),
        ((4,), 0, "shrinks", "shrink along axis 0"),
        ((4,), 0, "window", "grow along axis 0"),
        ((4,), 0, "while", "grow along axis 0"),
        ((4,), 0, "breaks", "grow along axis 0"),
        ((4,), 0, "skips", "grow along axis 0"),
        ((2, 3), 1, "grows", "grow along axis 1"),
        ((2, 2, 3), 2, "shrinks", "shrink along axis 2"),
        ((6, 2), "%", "grows", "grow along axis 0"),
        ((6,), "rest", "grows", "grow along axis 0"),
        ((6, 2), "//", "grows", "grow along axis 0"),
        ((12,), "//%", "grows", "grow along axis 0"),
        ((16,), "% 8", "grows", "grow along axis 0"),
    ],
)
def test_programs_of_known_lengths_are_dealt(grid, place, shape, slope):
    assert {"persistent", f"each block takes long and short programs alike: they {slope}"} <= run(grid, place, shape)[0]


@pytest.mark.parametrize(("grid", "place"), [((4, 12), 0), ((8, 9), 0), ((5, 16), 0), ((9, 8), 1), ((8 * 9,), "%")])
def test_all_blocks_get_about_as_much_work(grid, place, monkeypatch):
    """The simulator's one multiprocessor holds four of these blocks, and runs one after the other."""
    monkeypatch.setenv("TEGULA_SIM_MULTIPROCESSORS", "1")
    order = run(grid, place, n=8, steps=8)[1]
    trips = 1 + {0: order % grid[0], 1: order // grid[0], "%": order % 8}[place]
    totals = trips.reshape(4, -1).sum(1)
    assert totals.max() - totals.min() <= 2


@pytest.mark.parametrize("multiprocessors", [1, 2, 3])
@pytest.mark.parametrize("grid", [(1, 30), (2, 23), (3, 17), (5, 12), (7, 3, 3), (8, 9), (29, 6)])
def test_the_deal_runs_each_program_once(grid, multiprocessors, monkeypatch):
    monkeypatch.setenv("TEGULA_SIM_MULTIPROCESSORS", str(multiprocessors))
    assert "persistent" in run(grid, steps=2)[0]


def test_a_flat_grid_that_is_not_whole_heads_keeps_its_order():
    assert "persistent" not in run((7,), "%")[0]


def test_bounds_that_move_together_make_programs_equal():
    notes = run((4,), shape="shifts")[0]
    assert "persistent" in notes and not any("long and short" in note for note in notes)


@pytest.mark.parametrize("shape", ["loaded", "returns"])
@pytest.mark.parametrize(("grid", "place"), [((3, 10), 0), ((2, 3), 1), ((2, 2, 3), 2)])
def test_the_hardware_deals_what_cannot_be_foreseen(grid, place, shape):
    assert {KEPT, SORTED} <= run(grid, place, shape)[0]


def test_lengths_that_jump_about_are_not_dealt():
    assert KEPT in run((6,), "scattered")[0]


@tegula.jit
def fails_in_the_last(A, Out):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    acc = tl.zeros((64, 64), tl.float32)
    for i in range(tl.program_id(0) + 1):
        a = tl.load(A + i * 4096 + at)
        acc = tl.dot(a, a, acc)
    tl.device_assert(tl.program_id(0) != 2, "the last")
    tl.store(Out + tl.program_id(0) * 4096 + at, acc)


def test_a_failed_assertion_does_not_take_a_turn_for_a_program():
    a, out = whole((3 * 64, 64), f16), np.zeros((3 * 64, 64), f32)
    assert any("long and short" in note for note in fails_in_the_last[(2,)](a, out, debug=True).metadata.notes)
    with pytest.raises(ExecutionError, match="the last") as raised:
        fails_in_the_last[(3,)](a, out, debug=True)
    assert "(0, 0, 0)" not in str(raised.value)
