"""Attention, one block of keys at a time with a running softmax, so that no matrix of scores is ever stored.

An array of [batch, heads, length, D] comes as a pointer and its first three strides. `group` heads of queries share
one of keys and values. Exponentials and `Lse`, the logarithm of each query's sum of them, are to base 2.
"""

import tegula
import tegula.language as tl


@tegula.jit
def head_of(array, batch, head, length):
    at, (batch_stride, head_stride, row_stride) = array
    return at + batch.to(tl.int64) * batch_stride + head.to(tl.int64) * head_stride, row_stride, length


@tegula.jit
def rows_of(head, rows, D: tl.constexpr):
    """The pointers to some rows of a head, and their mask."""
    at, row_stride, length = head
    d = tl.arange(0, max(tegula.next_power_of_2(D), 16))[None, :]
    return at + rows[:, None].to(tl.int64) * row_stride + d, (rows[:, None] < length) & (d < D)


@tegula.jit
def load_rows(head, rows, D: tl.constexpr):
    return tl.load(*rows_of(head, rows, D), other=0.0)


@tegula.jit
def store_rows(head, rows, values, D: tl.constexpr):
    at, live = rows_of(head, rows, D)
    tl.store(at, values, live)


@tegula.jit
def keys_seen(first, keys, BM: tl.constexpr, BN: tl.constexpr, CAUSAL: tl.constexpr, MASKED: tl.constexpr):
    """For BM queries: the range of the blocks of keys that they see whole, or of the few after those."""
    edge = (min(first, keys) if CAUSAL else keys) // BN * BN
    if MASKED:
        return edge, min(first + BM, keys) if CAUSAL else keys
    return 0, edge


@tegula.jit
def hide(scores, m, n, keys, CAUSAL: tl.constexpr):
    last = tl.minimum(m[:, None], keys - 1) if CAUSAL else keys - 1
    return tl.where(n[None, :] <= last, scores, float("-inf"))


@tegula.jit
def forward(
    Q, K, V, Out, Lse, heads, group, queries, keys, rates,
    D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, CAUSAL: tl.constexpr, RAGGED: tl.constexpr,
    NEGATIVE: tl.constexpr,
):  # fmt: skip
    """The grid is (blocks of queries, batch * heads). `rates` and `NEGATIVE` come from the scale.

    An exponent is one FMA, `score * rate - offset`, so a row's largest is not 0 but the offset's rounding error. That
    cancels between `out` and `total`, unless it is so large that the weight overflows or vanishes. A row with such an
    offset takes a power of 2 for its rate, which leaves no error. Its other weights are next to nothing at either rate.
    """
    batch_and_head, first = tl.program_id(1), tl.program_id(0) * BM
    batch, head = batch_and_head // heads, batch_and_head % heads
    k_head, v_head = head_of(K, batch, head // group, keys), head_of(V, batch, head // group, keys)
    m = first + tl.arange(0, BM)
    q = load_rows(head_of(Q, batch, head, queries), m, D)
    usual_rate, exact_rate, huge, least = rates
    top = tl.full((BM,), least, tl.float32)
    offset = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    out = tl.zeros(q.shape, tl.float32)
    for MASKED in (False, True) if CAUSAL or RAGGED else (False,):
        for start in range(*keys_seen(first, keys, BM, BN, CAUSAL, MASKED), BN):
            n = start + tl.arange(0, BN)
            scores = tl.dot(q, load_rows(k_head, n, D).T)
            if NEGATIVE:
                scores = -scores
            if MASKED:
                scores = hide(scores, m, n, keys, CAUSAL)
            v = load_rows(v_head, n, D)
            top = tl.maximum(top, tl.max(scores, 1))
            rate = tl.where(tl.abs(top) < huge, usual_rate, exact_rate)
            new_offset = top * rate
            p = tl.exp2(tl.fma(scores, rate[:, None], -new_offset[:, None]))
            shrink = tl.exp2(tl.fma(new_offset, -1.0, offset))  # a plain difference would fuse with the product
            out = tl.dot(p.to(v.dtype), v, out * shrink[:, None])
            offset, total = new_offset, total * shrink + tl.sum(p, 1)
    tl.store(Lse + batch_and_head.to(tl.int64) * queries + m, offset + tl.log2(total), m < queries)
    store_rows(head_of(Out, batch, head, queries), m, out * tl.where(total == 0, 0.0, 1 / total)[:, None], D)
