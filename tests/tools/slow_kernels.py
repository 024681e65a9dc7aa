"""Kernels with a planted fault each, and one without. `test_explain.py` finds a fault's line by its comment."""

import numpy as np

import tegula
import tegula.language as tl


@tegula.jit
def column(X, Out, stride, N: tl.constexpr):
    i = tl.arange(0, N)
    x = tl.load(X + i * stride)  # strided
    tl.store(Out + i, x)


@tegula.jit
def normalize(X, Out, N: tl.constexpr):
    i = tl.arange(0, N)
    x = tl.load(X + i)  # spill
    tl.store(Out + i, x / tl.sum(x))


@tegula.jit
def gathered_product(A, B, C, Rows, K):
    i = tl.arange(0, 64)
    rows = tl.load(Rows + i)
    acc = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        a = tl.load(A + rows[:, None] * K + (k + i)[None, :])  # no TMA
        b = tl.load(B + (k + i)[:, None] * 64 + i[None, :])
        acc += tl.dot(a, b)
    tl.store(C + i[:, None] * 64 + i[None, :], acc)


@tegula.jit
def copy(X, Out, TRANSPOSES: tl.constexpr):
    i = tl.arange(0, 64)
    offsets = i[:, None] * 64 + i[None, :]
    x = tl.load(X + offsets)
    tl.store(Out + offsets, x.T if TRANSPOSES else x)  # conversion


if __name__ == "__main__":
    x, half = np.ones(2**16, np.float32), np.ones((64, 128), np.float16)
    column[(1,)](x, x.copy(), 48, 1024)
    normalize[(1,)](x, x.copy(), 2**13, num_warps=1)
    gathered_product[(1,)](half, half, x.copy(), np.arange(64, dtype=np.int32), 128)
    copy[(1,)](x, x.copy(), True)
