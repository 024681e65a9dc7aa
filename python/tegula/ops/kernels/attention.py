"""Attention, one block of keys at a time with a running softmax, so that no matrix of scores is ever stored.

An array of [batch, heads, length, D] comes as a pointer and its first three strides. `group` heads of queries share
one of keys and values. Exponentials and `Lse`, the logarithm of each query's sum of them, are to base 2.

The backward pass has a kernel for the queries and one for the keys and values. Each computes the scores again, and
neither needs atomics, so gradients repeat exactly.
"""

import tegula
import tegula.language as tl

LOG2E = tl.constexpr(1.4426950408889634)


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
def attend(
    Q, K, V, Out, Lse, heads, group, queries, keys, scale, batch_and_head, first,
    D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, CAUSAL: tl.constexpr, RAGGED: tl.constexpr,
):  # fmt: skip
    """Computes BM rows of one head, from `first` on."""
    batch, head = batch_and_head // heads, batch_and_head % heads
    k_head, v_head = head_of(K, batch, head // group, keys), head_of(V, batch, head // group, keys)
    m = first + tl.arange(0, BM)
    q = load_rows(head_of(Q, batch, head, queries), m, D)
    top = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    out = tl.zeros(q.shape, tl.float32)
    for MASKED in (False, True) if CAUSAL or RAGGED else (False,):
        for start in range(*keys_seen(first, keys, BM, BN, CAUSAL, MASKED), BN):
            n = start + tl.arange(0, BN)
            scores = tl.dot(q, load_rows(k_head, n, D).T) * (scale * LOG2E)
            if MASKED:
                scores = hide(scores, m, n, keys, CAUSAL)
            v = load_rows(v_head, n, D)
            new_top = tl.maximum(top, tl.max(scores, 1))
            p = tl.exp2(scores - new_top[:, None])
            shrink = tl.exp2(top - new_top)
            out = tl.dot(p.to(v.dtype), v, out * shrink[:, None])
            top, total = new_top, total * shrink + tl.sum(p, 1)
    tl.store(Lse + batch_and_head.to(tl.int64) * queries + m, top + tl.log2(total), m < queries)
    store_rows(head_of(Out, batch, head, queries), m, out * (1 / total)[:, None], D)


@tegula.jit
def forward(
    Q, K, V, Out, Lse, heads, group, queries, keys, scale,
    D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, CAUSAL: tl.constexpr, RAGGED: tl.constexpr,
):  # fmt: skip
    """The grid is (blocks of queries, batch * heads)."""
    arguments = (Q, K, V, Out, Lse, heads, group, queries, keys, scale)
    attend(*arguments, tl.program_id(1), tl.program_id(0) * BM, D, BM, BN, CAUSAL, RAGGED)


@tegula.jit(do_not_specialize=["batches"])
def forward_in_pairs(
    Q, K, V, Out, Lse, heads, group, queries, keys, scale, batches, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    """Causal attention by a program for each multiprocessor.

    A block of queries costs more the later it is. The last and the first together cost as much as the second from
    either end, and so on, so programs that take such pairs in turn all end together.
    """
    arguments = (Q, K, V, Out, Lse, heads, group, queries, keys, scale)
    blocks = tl.cdiv(queries, BM)
    pairs = tl.cdiv(blocks, 2)
    for pair in range(tl.program_id(0), batches * heads * pairs, tl.num_programs(0)):
        early = pair % pairs
        late = blocks - 1 - early
        for side in range(1 + min(late - early, 1)):
            block = max(late + side * (early - late), 0)
            attend(*arguments, pair // pairs, block * BM, D, BM, BN, True, False)


@tegula.jit
def grad_queries(
    Q, K, V, Out, GradOut, GradQ, Lse, Stats, heads, group, queries, keys, scale,
    D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, CAUSAL: tl.constexpr, RAGGED: tl.constexpr,
):  # fmt: skip
    """The grid is as for `forward`. Fills `Stats` for `grad_keys`: [batch * heads, 2, queries in whole blocks]."""
    first, batch_and_head = tl.program_id(0) * BM, tl.program_id(1)
    batch, head = batch_and_head // heads, batch_and_head % heads
    k_head, v_head = head_of(K, batch, head // group, keys), head_of(V, batch, head // group, keys)
    m = first + tl.arange(0, BM)
    q = load_rows(head_of(Q, batch, head, queries), m, D)
    grad_out = load_rows(head_of(GradOut, batch, head, queries), m, D)
    lse = tl.load(Lse + batch_and_head.to(tl.int64) * queries + m, m < queries, other=0.0)
    delta = tl.sum(load_rows(head_of(Out, batch, head, queries), m, D).to(tl.float32) * grad_out, 1)
    grad_q = tl.zeros(q.shape, tl.float32)
    for MASKED in (False, True) if CAUSAL or RAGGED else (False,):
        for start in range(*keys_seen(first, keys, BM, BN, CAUSAL, MASKED), BN):
            n = start + tl.arange(0, BN)
            k = load_rows(k_head, n, D)
            scores = tl.dot(q, k.T)
            grad_p = tl.dot(grad_out, load_rows(v_head, n, D).T)
            exponents = scores * (scale * LOG2E) - lse[:, None]
            p = tl.exp2(hide(exponents, m, n, keys, CAUSAL) if MASKED else exponents)
            grad_q = tl.dot((p * (grad_p - delta[:, None])).to(k.dtype), k, grad_q)
    padded = tl.num_programs(0) * BM
    stats = Stats + batch_and_head.to(tl.int64) * 2 * padded + m
    tl.store(stats, lse)
    tl.store(stats + padded, delta)
    store_rows(head_of(GradQ, batch, head, queries), m, grad_q * scale, D)


@tegula.jit
def grad_keys(
    Q, K, V, GradOut, GradK, GradV, Stats, kv_heads, group, queries, padded, keys, scale,
    D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, CAUSAL: tl.constexpr,
):  # fmt: skip
    """The grid is (blocks of keys from the last, batch * kv_heads). Leaves out `GradK` or `GradV` if that is None."""
    first = (tl.num_programs(0) - 1 - tl.program_id(0)) * BN
    batch, kv_head = tl.program_id(1) // kv_heads, tl.program_id(1) % kv_heads
    n = first + tl.arange(0, BN)
    k = load_rows(head_of(K, batch, kv_head, keys), n, D)
    v = load_rows(head_of(V, batch, kv_head, keys), n, D)
    grad_k, grad_v = tl.zeros(k.shape, tl.float32), tl.zeros(k.shape, tl.float32)
    for member in range(group):
        head = kv_head * group + member
        q_head, grad_head = head_of(Q, batch, head, queries), head_of(GradOut, batch, head, queries)
        stats = Stats + (batch * kv_heads * group + head).to(tl.int64) * 2 * padded
        for MASKED in (True, False) if CAUSAL else (False,):
            begin = first + (0 if MASKED else BN) if CAUSAL else 0
            for done in range(0, (min(first + BN, queries) if MASKED else queries) - begin, BM):
                m = begin + done + tl.arange(0, BM)
                q, grad_out = load_rows(q_head, m, D), load_rows(grad_head, m, D)
                p = tl.exp2(tl.dot(k, q.T) * (scale * LOG2E) - tl.load(stats + m)[None, :])
                if MASKED:
                    p = tl.where(n[:, None] <= m[None, :], p, 0.0)
                grad_v = tl.dot(p.to(q.dtype), grad_out, grad_v)
                grad_scores = p * (tl.dot(v, grad_out.T) - tl.load(stats + padded + m)[None, :])
                grad_k = tl.dot(grad_scores.to(q.dtype), q, grad_k)
    if GradK is not None:
        store_rows(head_of(GradK, batch, kv_head, keys), n, grad_k * scale, D)
    if GradV is not None:
        store_rows(head_of(GradV, batch, kv_head, keys), n, grad_v, D)
