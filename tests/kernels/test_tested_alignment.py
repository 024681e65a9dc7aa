"""Addresses, strides and extents from a table, with no promise. The kernel tests them, and both ways agree."""

import numpy as np
import pytest

import tegula
import tegula.language as tl

from .arrays import blank, check, check_bits, f16, f32, i64, normal, whole, wide


@tegula.jit
def at_distance(Arena, entry):
    return (Arena.to(tl.int64) + tl.load(entry)).to(Arena.dtype)


@tegula.jit
def product(A, Arena, Out, Table, depth, BM: tl.constexpr):
    """The table has the distance to B in bytes, both of its strides, and the first column of the result."""
    rows, columns, depths = tl.arange(0, BM), tl.arange(0, 64), tl.arange(0, 32)
    along_k, along_n = tl.load(Table + 1), tl.load(Table + 2)
    b = at_distance(Arena, Table) + depths[:, None] * along_k + columns * along_n
    total = tl.zeros((BM, 64), tl.float32)
    for k in range(0, depth, 32):
        total = tl.dot(tl.load(A + rows[:, None] * depth + k + depths), tl.load(b + k * along_k), total)
    tl.store(Out + rows[:, None] * 80 + tl.load(Table + 3).to(tl.int32) + columns, total)


def multiply(a, b, start, strides, column):
    arena, out = blank(16384, f16), blank((len(a), 80), f32)
    np.lib.stride_tricks.as_strided(arena[start:], b.shape, 2 * i64(strides))[...] = b
    compiled = product[(1,)](a, arena, out, i64([2 * start, *strides, column]), len(b), len(a))
    check_bits(np.delete(out, range(column, column + 64), 1), blank((len(a), 16), f32))
    return out[:, column : column + 64].copy(), compiled


def copied_stretches(compiled):
    return sum("compiled twice" in note for note in compiled.metadata.notes)


@pytest.mark.parametrize("rows", [16, 64])
def test_both_ways_give_the_same_bits(rows, device):
    a, b = normal((rows, 160), f16), normal((160, 64), f16)
    aligned, compiled = multiply(a, b, 8, (1, 168), 4)
    check(aligned, wide(a) @ wide(b), 1e-3)
    assert device == "cpu" or copied_stretches(compiled) == 2
    assert compiled.asm["plan"].count("region: compiled twice") == 2
    for start, strides, column in [(3, (1, 168), 4), (8, (1, 164), 4), (8, (64, 1), 0), (8, (1, 168), 5)]:
        check_bits(multiply(a, b, start, strides, column)[0], aligned)


@pytest.mark.devices("sim")
@pytest.mark.parametrize("rows", [16, 64])
def test_aligned_numbers_take_the_wide_way(rows):
    a, b = whole((rows, 160), f16), whole((160, 64), f16)

    def sectors(*place):
        return multiply(a, b, *place)[1].counters.global_sectors

    assert 2 * sectors(16, (1, 176), 8) < sectors(17, (1, 176), 8)


@tegula.jit
def add_rows(Arena, Table, length):
    source, target = at_distance(Arena, Table), at_distance(Arena, Table + 1)
    for start in range(0, length, 1024):
        at = start + tl.arange(0, 1024)
        tl.store(target + at, tl.load(source + at, at < length) + tl.load(target + at, at < length), at < length)


@pytest.mark.parametrize("source, target", [(0, 4096), (1, 4096), (4, 4098)])
def test_rows_behind_two_addresses(source, target, device):
    arena = whole(8192, f32)
    want = arena.copy()
    want[target:][:3008] += arena[source:][:3008]
    compiled = add_rows[(1,)](arena, 4 * i64([source, target]), 3008)
    check(arena, want)
    assert device == "cpu" or (copied_stretches(compiled) == 1 and "st.global.v4" in compiled.asm["ptx"])


@pytest.mark.devices("sim")
def test_a_row_that_moves_in_vectors_at_any_address_is_not_tested():
    @tegula.jit
    def double(Arena, Table, length):
        row = at_distance(Arena, Table)
        for start in range(0, length, 1024):
            at = start + tl.arange(0, 1024)
            tl.store(row + at, 2 * tl.load(row + at, at < length), at < length)

    arena = np.ones(4096, f32)
    compiled = double[(1,)](arena, i64([4]), 3008)
    check(arena, [1] + [2] * 3008 + [1] * 1087)
    assert copied_stretches(compiled) == 0 and "st.global.v4" in compiled.asm["ptx"]


@tegula.jit
def column_sums(Arena, Out, Table, Starts, count, FORM: tl.constexpr):
    rows, columns = tl.arange(0, 16), tl.arange(0, 64)
    first = at_distance(Arena, Table)
    if FORM == "promised":
        first = tl.multiple_of(first, 16)
    elif FORM == "loaded start":
        first = Arena + tl.load(Starts)
    total = tl.zeros((16, 64), tl.float32)
    for i in range(count):
        base = at_distance(Arena, Table + i) if FORM == "every trip" else first + i * 1024
        tile = tl.load(base + rows[:, None] * 64 + columns)
        total += tl.sum(tile, 0)[None, :] if FORM == "sum in the loop" else tile
    tl.store(Out + columns, tl.sum(total, 0))


@pytest.mark.devices("sim")
@pytest.mark.parametrize("form", ["plain", "promised", "loaded start", "every trip", "sum in the loop"])
def test_only_what_is_likely_and_harmless_is_tested(form):
    arena, out = whole(2048, f32), blank(64, f32)
    compiled = column_sums[(1,)](arena, out, i64([0, 4096]), np.int32([0]), 2, form)
    check(out, arena.reshape(32, 64).sum(0) * (16 if form == "sum in the loop" else 1))
    assert copied_stretches(compiled) == (form == "plain")
