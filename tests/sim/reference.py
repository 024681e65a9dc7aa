"""Inputs and NumPy references for the kernels that other compilers make."""

import numpy as np


def random(*shape, dtype=np.float16, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def small_integers(*shape, dtype=np.float16, seed=0):
    """Sums of their products are exact, in any order."""
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(dtype)


def blank(*shape, dtype=np.float16):
    return np.full(shape, 77, dtype)


def wide(array):
    return array.astype(np.float64)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def scores_of(q, k, causal=False):
    scores = wide(q) @ wide(k).swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    return np.where(np.tri(q.shape[-2], dtype=bool), scores, -np.inf) if causal else scores


def log2_sum_exp(scores):
    return np.log2(np.exp(scores).sum(-1))


def assert_close(actual, expected, tolerance):
    """No element is further off than `tolerance` times the largest."""
    np.testing.assert_allclose(wide(actual), expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_product(c, a, b):
    np.testing.assert_array_equal(wide(c), wide((wide(a) @ wide(b)).astype(c.dtype)))
