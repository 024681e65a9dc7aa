"""A product, attention and a norm, each with small changes that a compiler might stumble over.

`CHANGE` names the change, or is None. With the benchmark's inputs, a change leaves the work as it is.
"""

import triton
import triton.language as tl

LOG2E = tl.constexpr(1.4426950408889634)


@triton.jit
def multiply_step(A, B, acc, m, n, k, M, N, K, BK: tl.constexpr):
    depth = k * BK + tl.arange(0, BK)
    a = tl.load(A + m[:, None] * K + depth[None, :], (m[:, None] < M) & (depth[None, :] < K), other=0.0)
    b = tl.load(B + depth[:, None] * N + n[None, :], (depth[:, None] < K) & (n[None, :] < N), other=0.0)
    return tl.dot(a, b, acc)


@triton.jit
def product(
    A, B, C, Second, Flags, Counts, M, N, K, rounds,
    CHANGE: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    """`Flags` has a number for each step along K, and `Counts` one for each program."""
    tile, band = tl.program_id(0), 8 * tl.cdiv(N, BN)
    height = min(tl.cdiv(M, BM) - tile // band * 8, 8)
    m = (tile // band * 8 + tile % band % height) * BM + tl.arange(0, BM)
    n = tile % band // height * BN + tl.arange(0, BN)
    acc, steps, checksum = tl.zeros((BM, BN), tl.float32), tl.cdiv(K, BK), 0
    if CHANGE == "while":
        k = 0
        while k < steps:
            acc = multiply_step(A, B, acc, m, n, k, M, N, K, BK)
            k += tl.load(Flags + k)
    else:
        for k in range(steps):
            if CHANGE == "continue":
                if tl.load(Flags + k) == 0:
                    continue
            if CHANGE == "break":
                if tl.load(Flags + k) == 0:
                    break
            if CHANGE == "if":
                if tl.load(Flags + k) != 0:
                    acc = multiply_step(A, B, acc, m, n, k, M, N, K, BK)
            else:
                acc = multiply_step(A, B, acc, m, n, k, M, N, K, BK)
            if CHANGE == "inner-loop":
                for _ in range(rounds):
                    checksum = checksum * 3 + k
            if CHANGE == "atomic":
                tl.atomic_add(Counts + tile, 1)
    if CHANGE == "inner-loop":
        tl.store(Counts + tile, checksum)
    at, live = m[:, None] * N + n[None, :], (m[:, None] < M) & (n[None, :] < N)
    if CHANGE == "accumulate":
        acc += tl.load(C + at, live)
    tl.store(C + at, acc, live)
    if CHANGE == "second-output":
        tl.store(Second + at, tl.maximum(acc, 0.0), live)


@triton.jit
def attention(
    Q, K, V, Out, Flags, length, scale, window,
    CHANGE: tl.constexpr, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
):  # fmt: skip
    """`Flags` has a number for each pair of a block of queries and one of keys."""
    block, head = tl.program_id(0), tl.program_id(1)
    if CHANGE == "causal-on-axis-1":
        block, head = head, block
    CAUSAL: tl.constexpr = CHANGE == "causal" or CHANGE == "causal-on-axis-1" or CHANGE == "window"
    m, d = block * BM + tl.arange(0, BM), tl.arange(0, D // 2 if CHANGE == "third-dot" else D)
    q_at = Q + (head * length + m[:, None]) * D + d[None, :]
    q = tl.load(q_at)
    if CHANGE == "third-dot":
        q_rest = tl.load(q_at + D // 2)
    top, total = tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    first = max(block * BM - window, 0) if CHANGE == "window" else 0
    for start in range(first, (block + 1) * BM if CAUSAL else length, BN):
        if CHANGE != "block-sparse" or tl.load(Flags + block * (length // BN) + start // BN) != 0:
            n = start + tl.arange(0, BN)
            rows = (head * length + n[:, None]) * D
            scores = tl.dot(q, tl.load(K + rows + d[None, :]).T)
            if CHANGE == "third-dot":
                scores = tl.dot(q_rest, tl.load(K + rows + D // 2 + d[None, :]).T, scores)
            scores *= scale * LOG2E
            if CAUSAL:
                visible = m[:, None] >= n[None, :]
                if CHANGE == "window":
                    visible &= m[:, None] - n[None, :] <= window
                scores = tl.where(visible, scores, float("-inf"))
            new_top = tl.maximum(top, tl.max(scores, 1))
            p, shrink = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
            v = tl.load(V + rows + tl.arange(0, D)[None, :])
            acc = tl.dot(p.to(v.dtype), v, acc * shrink[:, None])
            top, total = new_top, total * shrink + tl.sum(p, 1)
    tl.store(Out + (head * length + m[:, None]) * D + tl.arange(0, D)[None, :], acc / total[:, None])


@triton.jit
def rms_norm(X, Weight, Out, width, CHANGE: tl.constexpr, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + col
    x = tl.load(X + at, col < width, other=0.0).to(tl.float32)
    y = x * tl.rsqrt(tl.sum(x * x, 0) / width + 1e-6)
    if CHANGE == "weight":
        y *= tl.load(Weight + col, col < width)
    tl.store(Out + at, y, col < width)
