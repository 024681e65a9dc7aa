"""Kernels whose plainest code would need more registers than a thread has."""

import numpy as np
import pytest

import tegula
import tegula.language as tl

from ..kernels.arrays import blank, check, f16, f32, f64, rng, whole, wide

STAYS = "an operand from before the loop stays in shared memory"


@pytest.fixture(autouse=True)
def on_the_simulator(monkeypatch):
    monkeypatch.setenv("TEGULA_DEVICE", "sim")


@tegula.jit
def tile(pointer, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return pointer + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@tegula.jit
def linear_attention(Q, K, Out, trips, M: tl.constexpr, N: tl.constexpr, D: tl.constexpr):
    q = tl.load(tile(Q, M, D))
    total = tl.zeros((M, D), tl.float32)
    for trip in range(trips):
        k = tl.load(tile(K + trip * N * D, N, D))
        total += tl.dot((tl.dot(q, k.T) > 0).to(k.dtype), k)
    tl.store(tile(Out, M, D), total)


def attend(m, n, d, dtype=f16, **options):
    q, k, out = whole((m, d), dtype), whole((3 * n, d), dtype), blank((m, d), f32)
    compiled = linear_attention[(1,)](q, k, out, 3, m, n, d, **options)
    check(out, (wide(q) @ wide(k).T > 0) @ wide(k))
    return compiled


def keeps_operand_shared(compiled):
    is_noted = any(STAYS in note for note in compiled.metadata.notes)
    assert is_noted == ("stays in shared memory" in compiled.asm["plan"])
    return is_noted


@pytest.mark.parametrize("options", [{}, {"skip_passes": ("load-by-tma",)}], ids=["tma", "cp.async"])
@pytest.mark.parametrize(("m", "n", "d", "dtype"), [(32, 16, 512, f16), (16, 32, 512, f16), (16, 16, 512, f32)])
def test_an_invariant_operand_without_registers_stays_in_shared_memory(m, n, d, dtype, options):
    compiled = attend(m, n, d, dtype, **options)
    assert keeps_operand_shared(compiled)
    assert compiled.n_spills == 0


def test_an_invariant_operand_stays_in_registers_for_as_long_as_it_fits():
    assert not keeps_operand_shared(attend(16, 32, 256))
    assert keeps_operand_shared(attend(16, 32, 256, maxnreg=128))


def test_an_invariant_operand_spills_where_shared_memory_is_full(monkeypatch):
    assert keeps_operand_shared(attend(32, 32, 1024, num_stages=1, num_warps=8))
    monkeypatch.setenv("TEGULA_DEVICE", "sim:sm_86")
    assert not keeps_operand_shared(attend(32, 32, 1024, num_stages=1, num_warps=8))


@tegula.jit
def then(scale, shift, next_scale, next_shift):
    return scale * next_scale, shift * next_scale + next_shift


@tegula.jit
def recurrence(Scale, Shift, Out, ROWS: tl.constexpr, COLUMNS: tl.constexpr, REVERSE: tl.constexpr):
    steps = tl.load(tile(Scale, ROWS, COLUMNS)), tl.load(tile(Shift, ROWS, COLUMNS))
    tl.store(tile(Out, ROWS, COLUMNS), tl.associative_scan(steps, 0, then, reverse=REVERSE)[1])


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("rows", "columns", "dtype", "warps"),
    [(16384, 1, f32, 16), (8192, 1, f32, 32), (4096, 1, f64, 32), (128, 32, f32, 32), (32, 128, f32, 32)],
)
def test_a_scan_over_many_warps_does_not_spill(rows, columns, dtype, warps, reverse):
    scale, shift = rng.choice([-1, 1], (rows, columns)).astype(dtype), whole((rows, columns), dtype)
    out, want, state = blank((rows, columns), dtype), np.empty((rows, columns)), 0
    compiled = recurrence[(1,)](scale, shift, out, rows, columns, reverse, num_warps=warps)
    for row in range(rows)[:: -1 if reverse else 1]:
        want[row] = state = state * scale[row] + shift[row]
    check(out, want)
    assert compiled.n_spills == 0


@tegula.jit
def sparse_product(A, B, Listed, Out, trips, pitch):
    total, rows = tl.zeros((128, 256), tl.float32), tl.arange(0, 64)[:, None]
    for trip in range(trips):
        if tl.load(Listed + trip) != 0:
            row = trip * 64 + rows
            a = tl.load(A + row * pitch + tl.arange(0, 128), row < trips * 50, 0.0)
            b = tl.load(B + row * pitch + tl.arange(0, 256), row < trips * 50, 0.0)
            total = tl.dot(a.T, b, total)
    tl.store(tile(Out, 128, 256), total)


def test_a_producer_keeps_registers_for_the_copies_of_a_while():
    a, b, out = whole((192, 272), f16), whole((192, 272), f16), blank((128, 256), f32)
    options = {"num_warps": 8, "num_stages": 2, "skip_passes": ("load-by-tma",)}
    compiled = sparse_product[(1,)](a, b, np.int32([1, 0, 1]), out, 3, 272, **options)
    rows = np.r_[:64, 128:150]
    check(out, wide(a[rows, :128]).T @ wide(b[rows, :256]))
    assert "setmaxnreg.dec.sync.aligned.u32 88;" in compiled.asm["ptx"]
    assert compiled.n_spills == 0
