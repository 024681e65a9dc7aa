import numpy as np
import pytest

from tegula import ops
from tegula.errors import LaunchError
from tegula.ops import heads

from ..kernels.arrays import bf16, f16, f64, normal


def reference(q, k, v, grad, causal, scale):
    """The result, and the gradients of q, k and v."""
    group = q.shape[1] // k.shape[1]
    q, grad, k, v = q.astype(f64), grad.astype(f64), *(x.astype(f64).repeat(group, 1) for x in (k, v))
    scores = q @ k.swapaxes(2, 3) * scale
    if causal:
        scores = np.where(np.tri(*scores.shape[2:], dtype=bool), scores, -np.inf)
    p = np.exp(scores - scores.max(3, keepdims=True))
    p /= p.sum(3, keepdims=True)
    grad_p = grad @ v.swapaxes(2, 3)
    grad_scores = p * (grad_p - (p * grad_p).sum(3, keepdims=True)) * scale
    shared = [grad_scores.swapaxes(2, 3) @ q, p.swapaxes(2, 3) @ grad]
    return p @ v, grad_scores @ k, *(x.reshape(len(x), -1, group, *x.shape[2:]).sum(2) for x in shared)


def assert_close(found, expected):
    tolerance = 2e-3 if found.dtype == f16 else 1.6e-2
    assert found.shape == expected.shape
    assert abs(found.astype(f64) - expected).max() <= tolerance * max(abs(expected).max(), 1)


@pytest.mark.parametrize(
    "batch, q_heads, kv_heads, queries, keys, size, causal, dtype",
    [
        (1, 1, 1, 128, 256, 128, False, f16),
        (1, 2, 1, 200, 200, 128, True, bf16),
        (2, 4, 2, 70, 150, 64, False, f16),
        (1, 1, 1, 300, 130, 64, True, f16),
        (1, 1, 1, 130, 300, 64, True, f16),
        (1, 1, 1, 140, 140, 256, True, f16),
        (1, 2, 2, 1, 77, 80, False, f16),
        (1, 1, 1, 5, 1, 3, True, f16),
    ],
)
def test_forward_and_backward(device, batch, q_heads, kv_heads, queries, keys, size, causal, dtype):
    q, grad = (normal((batch, queries, q_heads, size), dtype).swapaxes(1, 2) for _ in range(2))
    k, v = (normal((batch, kv_heads, keys, size), dtype) for _ in range(2))
    expected = reference(q, k, v, grad, causal, size**-0.5)
    assert_close(ops.attention(q, k, v, causal=causal), expected[0])

    large = heads.tiles_for(ops.arrays.gpu_of(device), size).forward
    result, logs = heads.forward(q, k, v, causal, size**-0.5, tile=large)
    for found, wanted in zip((result, *heads.backward(grad, q, k, v, result, logs, causal, size**-0.5)), expected):
        assert_close(found, wanted)


@pytest.mark.parametrize("length", [300, 512])
def test_the_order_of_causal_blocks_changes_no_bit(device, length):
    q, k, v = (normal((1, 2, length, 64), f16) for _ in range(3))
    tile = heads.Tile(128, 128, 8, 2)
    dealt, plain = (heads.forward(q, k, v, True, 0.125, tile, skip_passes=each) for each in [(), ("order-programs",)])
    assert_close(dealt[0], reference(q, k, v, q, True, 0.125)[0])
    np.testing.assert_array_equal(dealt[1], plain[1])


@pytest.mark.parametrize("scale", [-0.3, 0.0, 40.0])
def test_any_scale(device, scale):
    q, k, v = (normal((1, 1, 70, 16), f16) for _ in range(3))
    assert_close(ops.attention(q, k, v, causal=True, scale=scale), reference(q, k, v, q, True, scale)[0])


def test_keys_that_do_not_exist_add_nothing_where_all_scores_are_far_below_zero(device):
    q, k, v = np.full((1, 1, 4, 16), 8, f16), np.full((1, 1, 4, 16), -8, f16), normal((1, 1, 4, 16), f16)
    result, logs = heads.forward(q, k, v, False, 1.0)
    assert all(np.isfinite(grad).all() for grad in heads.backward(v, q, k, v, result, logs, False, 1.0))


def check_all(q, k, v, causal, scale, unchecked=()):
    grad = normal(q.shape, q.dtype)
    result, logs = heads.forward(q, k, v, causal, scale)
    found = result, *heads.backward(grad, q, k, v, result, logs, causal, scale)
    for name, each, wanted in zip("oqkv", found, reference(q, k, v, grad, causal, scale)):
        if name not in unchecked:
            assert_close(each, wanted)


@pytest.mark.parametrize(
    "dtype, magnitude, scale, causal, size",
    [
        (f16, 2**6, 0.3, False, 16),
        (f16, 2**10, -0.3, True, 16),
        (f16, 2**11, 1.0, True, 16),
        (bf16, 2**17, 0.125, False, 16),
        (bf16, 2**50, 0.3, True, 136),
    ],
)
def test_large_scores(device, dtype, magnitude, scale, causal, size):
    """Every score is exact in float32, and many are equal. Only the last head has large ones."""
    q, k = (np.round(normal((1, count, length, size), f64)) for count, length in ((4, 70), (2, 140)))
    q[:, 3] *= magnitude
    k[:, 1] *= magnitude
    q[:, 2] = 0
    check_all(q.astype(dtype), k.astype(dtype), normal(k.shape, dtype), causal, scale)


@pytest.mark.parametrize("fill", [-1e9, -3.3895e38, -np.inf])
def test_keys_that_a_channel_masks(device, fill):
    q, k, v = (normal((1, 1, length, 16), bf16) for length in (70, 150, 150))
    q[..., 0], k[..., 0], k[:, :, :140, 0] = 1, 0, fill
    with np.errstate(invalid="ignore"):
        check_all(q, k, v, False, 0.25, "q" * (fill == -np.inf))
    k[..., 0], k[..., 1:] = fill, 0
    if fill == -np.inf:
        result, logs = heads.forward(q, k, v, False, 0.25)
        assert not any(x.any() for x in (result, *heads.backward(q, q, k, v, result, logs, False, 0.25)[1:]))
    else:
        check_all(q, k, v, False, 0.25, "q")  # whose gradient is only rounding


def test_more_heads_than_a_grid_has_rows(monkeypatch):
    monkeypatch.setattr(heads, "_MOST_GRID_ROWS", 5)
    q, k, v = (normal((5, 2, 9, 32), f16)[..., ::2] for _ in range(3))
    result, logs = heads.forward(q, k, v, False, 0.25)
    found = result, *heads.backward(q, q, k, v, result, logs, False, 0.25)
    for each, wanted in zip(found, reference(q, k, v, q, False, 0.25)):
        assert_close(each, wanted)


def test_empty_arrays():
    q = normal((2, 2, 3, 8), f16)
    assert ops.attention(q[:0], q[:0], q[:0]).shape == (0, 2, 3, 8)
    assert ops.attention(q[:, :, :0], q, q).shape == (2, 2, 0, 8)
    assert ops.attention(q, q[:, :, :0], q[:, :, :0]).tolist() == np.zeros_like(q).tolist()


def test_bad_arguments():
    q = np.ones((1, 4, 8, 16), f16)
    for message, arrays in {
        r"\[batch, heads, length, size\], not \(4, 8, 16\)": (q[0], q, q),
        "float16, bfloat16, not of float32": [q.astype(np.float32)] * 3,
        "one dtype": (q, q.astype(bf16), q),
        "k and v of one shape": (q, q, q[:, :, :4]),
        "same batch and head size": (q[..., :8], q, q),
        "3 heads of keys evenly among 4": (q, q[:, :3], q[:, :3]),
        "head sizes of 1 to 256, not 512": [q.reshape(1, 1, 1, -1)] * 3,
    }.items():
        with pytest.raises(LaunchError, match=message):
            ops.attention(*arrays)
