"""Matrix products.

The result is cut into tiles. `whole_tiles` computes those that fill every multiprocessor. The rest, or all if there are
few, are split along K: `partial_tiles` writes a sum for each part, and `join_tiles` adds those in a fixed order. So
results repeat exactly, and nothing waits for another block.

TMA takes several times as long for a row beyond an operand's end as for a true one. So the last tile along an axis is
moved back inside, and its neighbour leaves to it the elements that both compute.

A matrix comes as a pointer and its (batch, row, column) strides. A stride is None where the axis is broadcast.
An `epilogue` holds scales and then a bias, each such a matrix, a number or None.
"""

import tegula
import tegula.language as tl
from tegula.language.extra.cuda import gdc_launch_dependents, gdc_wait

BAND = tl.constexpr(8)


@tegula.jit
def locate(tile, M, N, BM: tl.constexpr, BN: tl.constexpr):
    """A tile's batch, first row and first column. Tiles go down bands of rows, so that neighbours share data in L2."""
    tiles_m, tiles_n = tl.cdiv(M, BM), tl.cdiv(N, BN)
    batch, in_batch = tile // (tiles_m * tiles_n), tile % (tiles_m * tiles_n)
    band, in_band = in_batch // (BAND * tiles_n), in_batch % (BAND * tiles_n)
    height = min(tiles_m - band * BAND, BAND)
    return batch, (band * BAND + in_band % height) * BM, in_band // height * BN


@tegula.jit
def inside(start, length, EXTENT: tl.constexpr):
    """Where a tile starts once it is moved back. That stays a multiple of 16, for the sake of wide accesses."""
    return min(start, max(tl.cdiv(length, 16) * 16 - EXTENT, 0))


@tegula.jit
def is_own(at, start, length, EXTENT: tl.constexpr):
    return at < tl.where(start + EXTENT < length, inside(start + EXTENT, length, EXTENT), length)


@tegula.jit
def address(matrix, batch, rows, columns):
    at, strides = matrix
    for index, stride in zip((batch, rows[:, None], columns[None, :]), strides):
        if stride is not None:
            at += index.to(tl.int64) * stride
    return at


@tegula.jit
def multiply(a, b, batch, m, n, M, N, K, part, parts, steps, BK: tl.constexpr, PRECISION: tl.constexpr):
    """The parts take the steps along K in turn, so that none has more than one beyond the end."""
    total = tl.zeros((m.shape[0], n.shape[0]), tl.int32 if a[0].dtype.element_ty == tl.int8 else tl.float32)
    for step in range(steps):
        k = (step * parts + part) * BK + tl.arange(0, BK)
        x = tl.load(address(a, batch, m, k), (m[:, None] < M) & (k[None, :] < K), other=0.0)
        y = tl.load(address(b, batch, k, n), (k[:, None] < K) & (n[None, :] < N), other=0.0)
        total = tl.dot(x, y, total, input_precision=PRECISION, out_dtype=total.dtype)
    return total


@tegula.jit
def activate(x, ACTIVATION: tl.constexpr):
    if ACTIVATION == "relu":
        x = tl.maximum(x, 0, tl.PropagateNan.ALL)
    elif ACTIVATION == "silu":
        x *= tl.sigmoid(x)
    elif ACTIVATION == "gelu":
        x *= 0.5 + 0.5 * tl.erf(x * 0.7071067811865476)
    elif ACTIVATION == "gelu_tanh":
        x *= tl.sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * x * x))
    return x


@tegula.jit
def load_line(line, batch, m, n, M, N):
    """From a matrix that is one row, one column or one number for each batch. What is no matrix stays as it is."""
    if not isinstance(line, tuple):
        return line
    _, by_row, by_column = line[1]
    live = m[:, None] < M if by_row is not None else n[None, :] < N if by_column is not None else None
    return tl.load(address(line, batch, m, n), live)


@tegula.jit
def finish(total, c, lines, batch, m, n, live, ACTIVATION: tl.constexpr):
    if c[0].dtype.element_ty.is_floating():
        total = total.to(tl.float32)
    for scale in lines[:-1]:
        if scale is not None:
            total *= scale.to(tl.float32)
    if lines[-1] is not None:
        total += lines[-1].to(total.dtype)
    tl.store(address(c, batch, m, n), activate(total, ACTIVATION), live)


@tegula.jit
def whole_tiles(
    a, b, c, epilogue, M, N, K,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr, ACTIVATION: tl.constexpr,
):  # fmt: skip
    gdc_launch_dependents()
    batch, top, left = locate(tl.program_id(0), M, N, BM, BN)
    m, n = inside(top, M, BM) + tl.arange(0, BM), inside(left, N, BN) + tl.arange(0, BN)
    lines = [load_line(line, batch, m, n, M, N) for line in epilogue]  # first, so that they arrive during the product
    total = multiply(a, b, batch, m, n, M, N, K, 0, 1, tl.cdiv(K, BK), BK, PRECISION)
    finish(total, c, lines, batch, m, n, is_own(m, top, M, BM)[:, None] & is_own(n, left, N, BN), ACTIVATION)


@tegula.jit(do_not_specialize=["first_tile", "steps"])
def partial_tiles(
    a, b, Parts, M, N, K, first_tile, steps,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """The grid is (tiles, parts), and `Parts` is [parts, tiles, BM, BN]."""
    gdc_launch_dependents()
    tile, part = tl.program_id(0), tl.program_id(1)
    batch, top, left = locate(first_tile + tile, M, N, BM, BN)
    i, j = tl.arange(0, BM), tl.arange(0, BN)
    m, n = inside(top, M, BM) + i, inside(left, N, BN) + j
    total = multiply(a, b, batch, m, n, M, N, K, part, tl.num_programs(1), steps, BK, PRECISION)
    row = (part * tl.num_programs(0) + tile) * BM + i[:, None]
    tl.store(Parts + row * BN + j[None, :], total, i[:, None] < M)
    gdc_wait()  # so that this launch does not end before that of the whole tiles


@tegula.jit(do_not_specialize=["first_tile", "parts"])
def join_tiles(
    Parts, c, epilogue, M, N, first_tile, parts,
    BM: tl.constexpr, BN: tl.constexpr, ROWS: tl.constexpr, ACTIVATION: tl.constexpr,
):  # fmt: skip
    """The grid is (tiles, strips of ROWS rows). Several parts are read at once, to wait for memory less often."""
    tile, i, j = tl.program_id(0), tl.program_id(1) * ROWS + tl.arange(0, ROWS), tl.arange(0, BN)
    batch, top, left = locate(first_tile + tile, M, N, BM, BN)
    m, n = inside(top, M, BM) + i, inside(left, N, BN) + j
    lines = [load_line(line, batch, m, n, M, N) for line in epilogue]
    gdc_wait()
    total = tl.zeros((ROWS, BN), Parts.dtype.element_ty)
    for first in range(0, parts, 8):
        for offset in tl.static_range(8):
            row = ((first + offset) * tl.num_programs(0) + tile) * BM + i[:, None]
            total += tl.load(Parts + row * BN + j[None, :], (first + offset < parts) & (i[:, None] < M), other=0)
    finish(total, c, lines, batch, m, n, is_own(m, top, M, BM)[:, None] & is_own(n, left, N, BN), ACTIVATION)


@tegula.jit
def repack(source, target, M, N, BLOCK: tl.constexpr):
    """Copies matrices to other strides."""
    batch, top, left = locate(tl.program_id(0), M, N, BLOCK, BLOCK)
    m, n = top + tl.arange(0, BLOCK), left + tl.arange(0, BLOCK)
    live = (m[:, None] < M) & (n[None, :] < N)
    tl.store(address(target, batch, m, n), tl.load(address(source, batch, m, n), live), live)


@tegula.jit
def fill_randomly(X, seed, BLOCK: tl.constexpr):
    """Makes operands for `tegula tune`."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(X + i, tl.randn(seed, i))
