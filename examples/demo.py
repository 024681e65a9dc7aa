"""Runs a matrix product and causal attention, on the GPU if there is one, and checks both against NumPy."""

import os
import sys
import time

import numpy as np

import tegula
import tegula.language as tl


@tegula.jit
def matmul(A, B, C, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        a = tl.load(A + m * K + k[None, :], (m < M) & (k[None, :] < K), other=0.0)
        b = tl.load(B + k[:, None] * N + n, (k[:, None] < K) & (n < N), other=0.0)
        acc += tl.dot(a, b)
    tl.store(C + m * N + n, acc, (m < M) & (n < N))


@tegula.jit
def attention(Q, K, V, Out, length, scale, D: tl.constexpr, BLOCK: tl.constexpr):
    head = tl.program_id(1) * length * D + tl.arange(0, D)[None, :]
    m = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    q = tl.load(Q + head + m[:, None] * D)
    top = tl.full((BLOCK,), float("-inf"), tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    acc = tl.zeros((BLOCK, D), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BLOCK, BLOCK):
        n = start + tl.arange(0, BLOCK)
        scores = tl.dot(q, tl.load(K + head + n[:, None] * D).T) * scale
        scores = tl.where(m[:, None] >= n[None, :], scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights = tl.exp(scores - new_top[:, None])
        shrink = tl.exp(top - new_top)
        acc = tl.dot(weights.to(q.dtype), tl.load(V + head + n[:, None] * D), acc * shrink[:, None])
        top, total = new_top, total * shrink + tl.sum(weights, 1)
    tl.store(Out + head + m[:, None] * D, acc / total[:, None])


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float16)


def show(title, launch, out, expected):
    start = time.perf_counter()
    compiled = launch()
    first = 1e3 * (time.perf_counter() - start)
    error = np.linalg.norm(out - expected) / np.linalg.norm(expected)
    later = tegula.testing.do_bench(launch, return_mode="median")
    copies = " with its copies to and from the GPU" if compiled.device.startswith("cuda") else ""
    print(f"{title}, on {compiled.device}")
    print(f"  error against NumPy  {error:.1e}")
    print(f"  first launch         {first:.0f} ms")
    print(f"  a later launch       {later:.2f} ms{copies}")
    print(f"  PTX for an H100      {len(compiled.asm['ptx'].splitlines())} lines")
    print(f"  stages               {compiled.folder}: {' '.join(sorted(os.listdir(compiled.folder)))}\n")
    if not error < 2e-3:
        sys.exit(f"{title} is wrong")


def show_matmul(m=1024, n=768, k=512):
    a, b, c = random(m, k), random(k, n), np.zeros((m, n), np.float16)
    grid = (tegula.cdiv(m, 128), tegula.cdiv(n, 128))
    expected = a.astype(np.float32) @ b.astype(np.float32)
    show(f"matmul {m}x{n}x{k}", lambda: matmul[grid](a, b, c, m, n, k, BM=128, BN=128, BK=64), c, expected)


def show_attention(heads=4, length=512, dim=64):
    q, k, v = random(3, heads, length, dim)
    out = np.zeros_like(q)
    scores = q.astype(np.float32) @ k.astype(np.float32).transpose(0, 2, 1) * dim**-0.5
    weights = np.tril(np.exp(scores - scores.max(-1, keepdims=True)))
    expected = weights / weights.sum(-1, keepdims=True) @ v.astype(np.float32)
    launch = attention[length // 64, heads]
    show(f"attention {heads}x{length}x{dim}", lambda: launch(q, k, v, out, length, dim**-0.5, dim, 64), out, expected)


if __name__ == "__main__":
    with tegula.device(os.environ.get("TEGULA_DEVICE") or ("cuda" if tegula.gpu_count() else "cpu")):
        show_matmul()
        show_attention()
