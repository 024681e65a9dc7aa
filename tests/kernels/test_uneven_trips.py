"""Loops of dots in which some loads, or the steps of a table's index, do not come once in each trip."""

import numpy as np
import pytest

import tegula
import tegula.language as tl

from .arrays import blank, check, f16, f32, i32, whole, wide
from .tiles import read, write

pytestmark = pytest.mark.devices("sim", "cuda")

TRIPS, MANY = 9, 6  # the second is more than a ring has slots


@tegula.jit
def stepping_through_table(A, B, Table, Out, Steps, trips, ENTRIES: tl.constexpr):
    acc, place = tl.zeros((64, 64), tl.float32), 0
    for i in range(trips):
        rows = tl.load(Table + place + tl.arange(0, 64)) if ENTRIES > 1 else tl.load(Table + place)
        a = tl.load(A + (rows + tl.arange(0, 64) % 7)[:, None] * 64 + tl.arange(0, 64))
        acc = tl.dot(a, read(B + i * 4096, (64, 64)), acc)
        if i % 3 != 1:
            tl.atomic_add(Steps, 1 + tl.max(a).to(tl.int32) // 9, sem="relaxed")
            place += ENTRIES
    write(Out, acc)


@pytest.mark.parametrize("entries", [1, 64])
def test_the_index_of_a_table_steps_under_a_branch(entries):
    a, b, table = whole((40, 64), f16), whole((TRIPS, 64, 64), f16), whole((TRIPS, entries), i32, 0, 32)
    out, steps = blank((64, 64), f32), i32([0])
    stepping_through_table[(1,)](a, b, table, out, steps, TRIPS, entries)
    places = np.cumsum([0] + [i % 3 != 1 for i in range(TRIPS)])
    check(out, (wide(a)[table[places[:-1]] + np.arange(64) % 7] @ wide(b)).sum(0))
    check(steps, places[-1:])


@tegula.jit
def sums_before_dot(A, B, C, Scales, Out, trips, many, FORM: tl.constexpr):
    c = tl.make_tensor_descriptor(C, [many * 64, 64], [64, 1], [64, 64])
    acc, side = tl.zeros((64, 64), tl.float32), tl.zeros((64, 64), tl.float32)
    for i in range(trips):
        scale = tl.load(Scales + i)
        if FORM == "loop":
            for j in range(many):
                side += c.load([j * 64, 0]) * scale
        else:
            for j in tl.static_range(6):
                if j < many:
                    side += c.load([j * 64, 0]) * scale
        acc = tl.dot(read(A + i * 4096, (64, 64)), read(B + i * 4096, (64, 64)), acc)
    write(Out, acc + side)


@pytest.mark.parametrize("form", ["loop", "branches"])
def test_a_dot_does_not_wait_for_its_operands_before_earlier_loads_are_used(form):
    a, b, c = (whole((count, 64, 64), f16) for count in (TRIPS, TRIPS, MANY))
    scales, out = whole(TRIPS, f32), blank((64, 64), f32)
    sums_before_dot[(1,)](a, b, c, scales, out, TRIPS, MANY, form)
    check(out, (wide(a) @ wide(b)).sum(0) + wide(c).sum(0) * scales.sum())


@tegula.jit
def attend(q, k, v, acc):
    scores = tl.dot(q, k.T)
    return tl.dot((tl.exp2(scores - tl.max(scores, 1)[:, None]) > 0.75).to(tl.float16), v, acc)


@tegula.jit
def attention_beside_loads(Q, K, V, C, Out, trips, many, FORM: tl.constexpr):
    c = tl.make_tensor_descriptor(C, [many * 128, 64], [64, 1], [128, 64])
    q, acc, side = read(Q, (128, 64)), tl.zeros((128, 64), tl.float32), tl.zeros((128, 64), tl.float32)
    for i in range(trips):
        if FORM == "loaded in idle trips":
            k, v = read(K + i * 4096, (64, 64)), read(V + i * 4096, (64, 64))
            if i >= many:
                acc = attend(q, k, v, acc)
        elif FORM == "other arm" and i < many:
            side += c.load([i * 128, 0])
        else:
            acc = attend(q, read(K + i * 4096, (64, 64)), read(V + i * 4096, (64, 64)), acc)
        if FORM == "inner loop":
            for j in range(many):
                side += c.load([j * 128, 0])
    write(Out, acc + side)


@pytest.mark.parametrize(
    "form, first, sums", [("loaded in idle trips", MANY, 0), ("other arm", MANY, 1), ("inner loop", 0, TRIPS)]
)
def test_no_warpgroup_holds_its_turn_through_more_loads_than_a_ring_has_slots(form, first, sums):
    q, k, v = whole((128, 64), f16), whole((TRIPS, 64, 64), f16), whole((TRIPS, 64, 64), f16)
    c, out = whole((MANY, 128, 64), f16), blank((128, 64), f32)
    attention_beside_loads[(1,)](q, k, v, c, out, TRIPS, MANY, form, num_warps=8)
    scores = wide(q) @ wide(k).transpose(0, 2, 1)
    check(out, ((scores == scores.max(2, keepdims=True)) @ wide(v))[first:].sum(0) + sums * wide(c).sum(0))
