"""Device functions that read and write whole tiles of any rank."""

import tegula
import tegula.language as tl


@tegula.jit
def dense(X, SHAPE: tl.constexpr):
    """Pointers to a row-major array."""
    at = tl.arange(0, SHAPE[0])
    for axis in tl.static_range(1, len(SHAPE)):
        at = tl.expand_dims(at * SHAPE[axis], axis) + tl.arange(0, SHAPE[axis])
    return X + at


@tegula.jit
def strided(X, SHAPE: tl.constexpr, STRIDES: tl.constexpr):
    at = tl.arange(0, SHAPE[0]) * STRIDES[0]
    for axis in tl.static_range(1, len(SHAPE)):
        at = tl.expand_dims(at, axis) + tl.arange(0, SHAPE[axis]) * STRIDES[axis]
    return X + at


@tegula.jit
def read(X, SHAPE: tl.constexpr):
    return tl.load(dense(X, SHAPE))


@tegula.jit
def write(Out, x):
    if len(x.shape) == 0:
        tl.store(Out, x)
    else:
        tl.store(dense(Out, x.shape), x)


@tegula.jit
def write_rows(Out, rows):
    """Writes each of a tuple of values of one shape after the one before."""
    for i in tl.static_range(len(rows)):
        write(Out + i * rows[i].numel, rows[i])
