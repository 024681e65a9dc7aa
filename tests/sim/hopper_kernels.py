"""Launches of the hand-scheduled kernels in cuda/. Each comes with a function that checks its result."""

import math

import numpy as np
from ml_dtypes import bfloat16

from tegula.sim import TensorMap
from tests.sim import reference
from tests.sim.compilers import Launch
from tests.sim.reference import assert_close, blank, wide

GEMM_SWITCHES = ("BF16", "ROW_MAJOR_B", "TMA_STORE", "PERSISTENT", "LATE_STORE", "PRODUCER", "MULTICAST")
ATTENTION_SWITCHES = ("CAUSAL", "FOLD_SCALE", "OVERLAP", "SPLIT_BLOCK", "Q_REGISTERS", "LONGEST_FIRST")
ATTENTION_SWITCHES += ("PRODUCER", "PERSISTENT", "PING_PONG", "LATE_EXP")
ALL_SHARED_MEMORY = 227 * 1024


def boxes_of(matrix, rows):
    return TensorMap(matrix, (rows, 64), swizzle=128)


def settings(on, jobs):
    grid = 2 if "PERSISTENT" in on else jobs
    return {"grid": grid, "threads": 384 if "PRODUCER" in on else 256, "shared": ALL_SHARED_MEMORY}


def gemm(nvcc, on, m=256, n=512, k=384):
    dtype = bfloat16 if "BF16" in on else np.float16
    a, c = reference.small_integers(m, k, dtype=dtype), blank(m, n, dtype=dtype)
    b = reference.small_integers(k, n, dtype=dtype)
    b_map = boxes_of(b, 64) if "ROW_MAJOR_B" in on else boxes_of(b.T.copy(), 128 if "MULTICAST" in on else 256)
    problem = (boxes_of(a, 128), b_map, boxes_of(c, 16), c, *np.int32([m, n, k]))
    ptx = nvcc.ptx("gemm", **{name: int(name in on) for name in GEMM_SWITCHES})
    return Launch(ptx, [problem], settings(on, m // 128 * n // 256)), lambda: reference.assert_product(c, a, b)


def attention(nvcc, on, heads=2, length=384):
    q, k, v, out = (reference.random(heads, length, 128, seed=seed) for seed in range(4))
    lse = blank(heads, length, dtype="f4")
    maps = [boxes_of(tensor.reshape(-1, 128), 16 if tensor is out else 128) for tensor in (q, k, v, out)]
    problem = (*maps, lse, *np.int32([heads, length // 128]), np.float32(math.log2(math.e) / math.sqrt(128)))
    ptx = nvcc.ptx("attention", **{name: int(name in on) for name in ATTENTION_SWITCHES})

    def check():
        scores = reference.scores_of(q, k, "CAUSAL" in on)
        assert_close(out, reference.softmax(scores) @ wide(v), 2e-3)
        assert_close(lse, reference.log2_sum_exp(scores), 1e-6)

    return Launch(ptx, [problem], settings(on, heads * length // 128)), check
