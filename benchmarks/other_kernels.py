"""Kernels in the styles that libraries use, to show whether a gain carries beyond the spelling of kernels.py."""

import triton
import triton.language as tl


@triton.jit
def classic_matmul(
    a_ptr, b_ptr, c_ptr, M, N, K,
    stride_am, stride_ak, stride_bk, stride_bn, stride_cm, stride_cn,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, GROUP_M: tl.constexpr,
):  # fmt: skip
    """Tiles in grouped order, rows and columns that wrap, and pointers that advance."""
    pid = tl.program_id(axis=0)
    grid_m = (M + BLOCK_M - 1) // BLOCK_M
    grid_n = (N + BLOCK_N - 1) // BLOCK_N
    per_group = GROUP_M * grid_n
    group_top = pid // per_group * GROUP_M
    group_rows = min(grid_m - group_top, GROUP_M)
    pid_m = group_top + pid % per_group % group_rows
    pid_n = pid % per_group // group_rows

    rows = (pid_m * BLOCK_M + tl.arange(0, BLOCK_M)) % M
    cols = (pid_n * BLOCK_N + tl.arange(0, BLOCK_N)) % N
    ks = tl.arange(0, BLOCK_K)
    a_ptrs = a_ptr + (rows[:, None] * stride_am + ks[None, :] * stride_ak)
    b_ptrs = b_ptr + (ks[:, None] * stride_bk + cols[None, :] * stride_bn)
    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for k in range(tl.cdiv(K, BLOCK_K)):
        k_left = K - k * BLOCK_K
        a = tl.load(a_ptrs, mask=ks[None, :] < k_left, other=0.0)
        b = tl.load(b_ptrs, mask=ks[:, None] < k_left, other=0.0)
        acc = tl.dot(a, b, acc)
        a_ptrs += BLOCK_K * stride_ak
        b_ptrs += BLOCK_K * stride_bk

    rows = pid_m * BLOCK_M + tl.arange(0, BLOCK_M)
    cols = pid_n * BLOCK_N + tl.arange(0, BLOCK_N)
    c_ptrs = c_ptr + stride_cm * rows[:, None] + stride_cn * cols[None, :]
    tl.store(c_ptrs, acc.to(c_ptr.dtype.element_ty), mask=(rows[:, None] < M) & (cols[None, :] < N))


@triton.jit
def block_pointer_matmul(
    a_ptr, b_ptr, c_ptr, M, N, K,
    stride_am, stride_ak, stride_bk, stride_bn, stride_cm, stride_cn,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, GROUP_M: tl.constexpr,
):  # fmt: skip
    grid_m, grid_n = tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N)
    pid = tl.program_id(0)
    pid_m, pid_n = tl.swizzle2d(pid // grid_n, pid % grid_n, grid_m, grid_n, GROUP_M)
    top, left = pid_m * BLOCK_M, pid_n * BLOCK_N
    a_block = tl.make_block_ptr(a_ptr, (M, K), (stride_am, stride_ak), (top, 0), (BLOCK_M, BLOCK_K), (1, 0))
    b_block = tl.make_block_ptr(b_ptr, (K, N), (stride_bk, stride_bn), (0, left), (BLOCK_K, BLOCK_N), (1, 0))
    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for _ in range(0, K, BLOCK_K):
        a = tl.load(a_block, boundary_check=(0, 1), padding_option="zero")
        b = tl.load(b_block, boundary_check=(0, 1), padding_option="zero")
        acc += tl.dot(a, b)
        a_block = tl.advance(a_block, (0, BLOCK_K))
        b_block = tl.advance(b_block, (BLOCK_K, 0))
    c_block = tl.make_block_ptr(c_ptr, (M, N), (stride_cm, stride_cn), (top, left), (BLOCK_M, BLOCK_N), (1, 0))
    tl.store(c_block, acc.to(c_ptr.dtype.element_ty), boundary_check=(0, 1))


@triton.jit
def gelu(x):
    return 0.5 * x * (1.0 + tl.erf(x * 0.7071067811865476))


@triton.jit
def batched_linear_gelu(
    x_ptr, w_ptr, bias_ptr, y_ptr, M, N, K,
    stride_xb, stride_xm, stride_xk, stride_wb, stride_wk, stride_wn, stride_yb, stride_ym, stride_yn,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """y[b] = gelu(x[b] @ w[b] + bias), over a grid of three axes, with a loop that counts down what is left of K."""
    batch = tl.program_id(2).to(tl.int64)
    x_ptr += batch * stride_xb
    w_ptr += batch * stride_wb
    y_ptr += batch * stride_yb
    rm = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    rn = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    rk = tl.arange(0, BLOCK_K)
    mask_m, mask_n = rm < M, rn < N
    x_ptrs = x_ptr + rm[:, None] * stride_xm + rk[None, :] * stride_xk
    w_ptrs = w_ptr + rk[:, None] * stride_wk + rn[None, :] * stride_wn
    acc = tl.zeros([BLOCK_M, BLOCK_N], dtype=tl.float32)
    for k_left in range(K, 0, -BLOCK_K):
        mask_k = rk < k_left
        x = tl.load(x_ptrs, mask=mask_m[:, None] & mask_k[None, :], other=0.0)
        w = tl.load(w_ptrs, mask=mask_k[:, None] & mask_n[None, :], other=0.0)
        acc += tl.dot(x, w)
        x_ptrs += BLOCK_K * stride_xk
        w_ptrs += BLOCK_K * stride_wk
    acc += tl.load(bias_ptr + rn, mask=mask_n, other=0.0).to(tl.float32)[None, :]
    y_ptrs = y_ptr + rm[:, None] * stride_ym + rn[None, :] * stride_yn
    tl.store(y_ptrs, gelu(acc).to(y_ptr.dtype.element_ty), mask=mask_m[:, None] & mask_n[None, :])


@triton.jit
def grouped_matmul(
    pointer_table, size_table, num_groups, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr
):
    """Row g of the tables holds the addresses of row-major fp16 A, B and C, and M, N and K.

    N and K are multiples of 16. The programs deal the tiles of all groups among themselves.
    """
    tile = tl.program_id(0)
    tiles_before = 0
    for g in range(num_groups):
        M = tl.load(size_table + 3 * g)
        N = tl.multiple_of(tl.load(size_table + 3 * g + 1), 16)
        K = tl.multiple_of(tl.load(size_table + 3 * g + 2), 16)
        grid_n = tl.cdiv(N, BLOCK_N)
        tiles_after = tiles_before + tl.cdiv(M, BLOCK_M) * grid_n
        while tile < tiles_after:
            a_ptr = tl.multiple_of(tl.load(pointer_table + 3 * g).to(tl.pointer_type(tl.float16)), 16)
            b_ptr = tl.multiple_of(tl.load(pointer_table + 3 * g + 1).to(tl.pointer_type(tl.float16)), 16)
            c_ptr = tl.multiple_of(tl.load(pointer_table + 3 * g + 2).to(tl.pointer_type(tl.float16)), 16)
            rm = (tile - tiles_before) // grid_n * BLOCK_M + tl.arange(0, BLOCK_M)
            rn = (tile - tiles_before) % grid_n * BLOCK_N + tl.arange(0, BLOCK_N)
            rk = tl.arange(0, BLOCK_K)
            a_ptrs = a_ptr + rm[:, None] * K + rk[None, :]
            b_ptrs = b_ptr + rk[:, None] * N + rn[None, :]
            acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
            for k in range(0, K, BLOCK_K):
                a = tl.load(a_ptrs, mask=(rm[:, None] < M) & (k + rk[None, :] < K), other=0.0)
                b = tl.load(b_ptrs, mask=(k + rk[:, None] < K) & (rn[None, :] < N), other=0.0)
                acc += tl.dot(a, b)
                a_ptrs += BLOCK_K
                b_ptrs += BLOCK_K * N
            c_ptrs = c_ptr + rm[:, None] * N + rn[None, :]
            tl.store(c_ptrs, acc.to(tl.float16), mask=(rm[:, None] < M) & (rn[None, :] < N))
            tile += tl.num_programs(0)
        tiles_before = tiles_after


@triton.jit
def grouped_descriptor_matmul(
    pointer_table, size_table, stride_table, num_groups,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """The same through descriptors, which each program makes for each group in which it has a tile.

    Row g of `stride_table` holds the strides of the rows of A, B and C. Nothing is known of the sizes.
    """
    tile = tl.program_id(0)
    tiles_before = 0
    for g in range(num_groups):
        M, N, K = tl.load(size_table + 3 * g), tl.load(size_table + 3 * g + 1), tl.load(size_table + 3 * g + 2)
        grid_n = tl.cdiv(N, BLOCK_N)
        tiles_after = tiles_before + tl.cdiv(M, BLOCK_M) * grid_n
        if tile < tiles_after:
            a_ptr = tl.load(pointer_table + 3 * g).to(tl.pointer_type(tl.float16))
            b_ptr = tl.load(pointer_table + 3 * g + 1).to(tl.pointer_type(tl.float16))
            c_ptr = tl.load(pointer_table + 3 * g + 2).to(tl.pointer_type(tl.float16))
            a = tl.make_tensor_descriptor(a_ptr, [M, K], [tl.load(stride_table + 3 * g), 1], [BLOCK_M, BLOCK_K])
            b = tl.make_tensor_descriptor(b_ptr, [K, N], [tl.load(stride_table + 3 * g + 1), 1], [BLOCK_K, BLOCK_N])
            c = tl.make_tensor_descriptor(c_ptr, [M, N], [tl.load(stride_table + 3 * g + 2), 1], [BLOCK_M, BLOCK_N])
            while tile < tiles_after:
                m = (tile - tiles_before) // grid_n * BLOCK_M
                n = (tile - tiles_before) % grid_n * BLOCK_N
                acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
                for k in range(tl.cdiv(K, BLOCK_K)):
                    acc += tl.dot(a.load([m, k * BLOCK_K]), b.load([k * BLOCK_K, n]))
                c.store([m, n], acc.to(tl.float16))
                tile += tl.num_programs(0)
        tiles_before = tiles_after


@triton.jit
def int4_matmul(
    x_ptr, packed_ptr, scales_ptr, zeros_ptr, y_ptr, M, N, K, stride_xm, stride_wk, stride_sg, stride_zg, stride_ym,
    GROUP_SIZE: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """y = x @ ((weights - zeros) * scales). A word packs eight weights along K, or eight zero points along N.

    GROUP_SIZE rows share their scales and zero points. BLOCK_K divides it and K, and BLOCK_N divides N.
    """
    rm = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    rn = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    rk = tl.arange(0, BLOCK_K)
    x_ptrs = x_ptr + rm[:, None] * stride_xm + rk[None, :]
    w_ptrs = packed_ptr + (rk[:, None] // 8) * stride_wk + rn[None, :]
    w_shift = (rk % 8) * 4
    z_shift = (rn % 8) * 4
    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for k in range(tl.cdiv(K, BLOCK_K)):
        group = k * BLOCK_K // GROUP_SIZE
        x = tl.load(x_ptrs, mask=rm[:, None] < M, other=0.0)
        scales = tl.load(scales_ptr + group * stride_sg + rn)
        zeros = (tl.load(zeros_ptr + group * stride_zg + rn // 8) >> z_shift) & 0xF
        w = (tl.load(w_ptrs) >> w_shift[:, None]) & 0xF
        w = (w - zeros[None, :]).to(scales.dtype) * scales[None, :]
        acc += tl.dot(x, w)
        x_ptrs += BLOCK_K
        w_ptrs += (BLOCK_K // 8) * stride_wk
    tl.store(y_ptr + rm[:, None] * stride_ym + rn[None, :], acc.to(y_ptr.dtype.element_ty), mask=rm[:, None] < M)


@triton.jit
def grouped_query_attention(
    q_ptr, k_ptr, v_ptr, o_ptr, sm_scale,
    stride_qb, stride_qh, stride_qs, stride_kb, stride_kh, stride_ks,
    stride_vb, stride_vh, stride_vs, stride_ob, stride_oh, stride_os,
    num_heads, heads_per_kv, seqlen_q, seqlen_k,
    HEAD_DIM: tl.constexpr, IS_CAUSAL: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    """One loop that masks every block, keys loaded already transposed, and 64-bit offsets to each head."""
    block_m = tl.program_id(0)
    batch = (tl.program_id(1) // num_heads).to(tl.int64)
    head = (tl.program_id(1) % num_heads).to(tl.int64)
    kv_head = head // heads_per_kv
    offs_m = block_m * BLOCK_M + tl.arange(0, BLOCK_M)
    offs_n = tl.arange(0, BLOCK_N)
    offs_d = tl.arange(0, HEAD_DIM)
    q_ptrs = q_ptr + batch * stride_qb + head * stride_qh + offs_m[:, None] * stride_qs + offs_d[None, :]
    k_ptrs = k_ptr + batch * stride_kb + kv_head * stride_kh + offs_n[None, :] * stride_ks + offs_d[:, None]
    v_ptrs = v_ptr + batch * stride_vb + kv_head * stride_vh + offs_n[:, None] * stride_vs + offs_d[None, :]

    q = tl.load(q_ptrs, mask=offs_m[:, None] < seqlen_q, other=0.0)
    m_i = tl.zeros([BLOCK_M], dtype=tl.float32) - float("inf")
    l_i = tl.zeros([BLOCK_M], dtype=tl.float32)
    acc = tl.zeros([BLOCK_M, HEAD_DIM], dtype=tl.float32)
    qk_scale = sm_scale * 1.44269504
    end_n = seqlen_k
    if IS_CAUSAL:
        end_n = tl.minimum(seqlen_k, (block_m + 1) * BLOCK_M)
    for start_n in range(0, end_n, BLOCK_N):
        start_n = tl.multiple_of(start_n, BLOCK_N)
        cols = start_n + offs_n
        k = tl.load(k_ptrs, mask=cols[None, :] < seqlen_k, other=0.0)
        qk = tl.dot(q, k)
        visible = cols[None, :] < seqlen_k
        if IS_CAUSAL:
            visible = visible & (cols[None, :] <= offs_m[:, None])
        qk = tl.where(visible, qk, float("-inf"))
        m_new = tl.maximum(m_i, tl.max(qk, axis=1) * qk_scale)
        p = tl.math.exp2(qk * qk_scale - m_new[:, None])
        alpha = tl.math.exp2(m_i - m_new)
        l_i = l_i * alpha + tl.sum(p, axis=1)
        acc *= alpha[:, None]
        v = tl.load(v_ptrs, mask=cols[:, None] < seqlen_k, other=0.0)
        acc += tl.dot(p.to(v.dtype), v)
        m_i = m_new
        k_ptrs += BLOCK_N * stride_ks
        v_ptrs += BLOCK_N * stride_vs

    acc = acc / tl.where(l_i == 0.0, 1.0, l_i)[:, None]
    o_ptrs = o_ptr + batch * stride_ob + head * stride_oh + offs_m[:, None] * stride_os + offs_d[None, :]
    tl.store(o_ptrs, acc.to(o_ptr.dtype.element_ty), mask=offs_m[:, None] < seqlen_q)


@triton.jit
def varlen_attention(
    Q, K, V, Out, cu_seqlens, sm_scale, stride_qt, stride_qh, stride_kt, stride_kh, stride_vt, stride_vh,
    stride_ot, stride_oh, HEAD_DIM: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    """Causal attention over packed sequences. The grid suits the longest, so many programs leave at once."""
    block_m, head, seq = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    seq_start = tl.load(cu_seqlens + seq)
    seq_len = tl.load(cu_seqlens + seq + 1) - seq_start
    if block_m * BLOCK_M >= seq_len:
        return

    offs_m = block_m * BLOCK_M + tl.arange(0, BLOCK_M)
    offs_n = tl.arange(0, BLOCK_N)
    offs_d = tl.arange(0, HEAD_DIM)
    q_offs = (seq_start + offs_m[:, None]) * stride_qt + head * stride_qh + offs_d[None, :]
    k_offs = offs_n[:, None] * stride_kt + head * stride_kh + offs_d[None, :]
    v_offs = offs_n[:, None] * stride_vt + head * stride_vh + offs_d[None, :]
    q = tl.load(Q + q_offs, mask=offs_m[:, None] < seq_len, other=0.0)

    row_max = tl.full([BLOCK_M], float("-inf"), dtype=tl.float32)
    row_sum = tl.zeros([BLOCK_M], dtype=tl.float32)
    acc = tl.zeros([BLOCK_M, HEAD_DIM], dtype=tl.float32)
    for start_n in range(0, tl.minimum((block_m + 1) * BLOCK_M, seq_len), BLOCK_N):
        in_seq = (start_n + offs_n)[:, None] < seq_len
        k = tl.load(K + (seq_start + start_n) * stride_kt + k_offs, mask=in_seq, other=0.0)
        qk = tl.zeros([BLOCK_M, BLOCK_N], dtype=tl.float32)
        qk += tl.dot(q, tl.trans(k))
        qk *= sm_scale
        qk += tl.where(offs_m[:, None] >= start_n + offs_n[None, :], 0.0, float("-inf"))
        new_max = tl.maximum(row_max, tl.max(qk, 1))
        p = tl.exp(qk - new_max[:, None])
        correction = tl.exp(row_max - new_max)
        row_sum = row_sum * correction + tl.sum(p, 1)
        v = tl.load(V + (seq_start + start_n) * stride_vt + v_offs, mask=in_seq, other=0.0)
        acc = tl.dot(p.to(v.dtype), v, acc * correction[:, None])
        row_max = new_max

    o_offs = (seq_start + offs_m[:, None]) * stride_ot + head * stride_oh + offs_d[None, :]
    tl.store(Out + o_offs, acc / row_sum[:, None], mask=offs_m[:, None] < seq_len)


@triton.jit
def routed_matmul(
    X, W, Out, Tokens, Experts, tokens, N, K, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr
):
    """A mixture of experts. Each block of `Tokens` lists rows that go to one expert, and is padded with `tokens`."""
    block, columns = tl.program_id(1), tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)
    rows = tl.load(Tokens + block * BLOCK_M + tl.arange(0, BLOCK_M))
    is_token = (rows < tokens)[:, None]
    depths = tl.arange(0, BLOCK_K)
    x_at = X + rows[:, None] * K + depths[None, :]
    w_at = W + tl.load(Experts + block).to(tl.int64) * N * K + columns[None, :] * K + depths[:, None]
    acc = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for done in range(0, K, BLOCK_K):
        x = tl.load(x_at, is_token & (depths[None, :] < K - done), 0.0)
        acc = tl.dot(x, tl.load(w_at, (depths[:, None] < K - done) & (columns[None, :] < N), 0.0), acc)
        x_at += BLOCK_K
        w_at += BLOCK_K
    tl.store(Out + rows[:, None] * N + columns[None, :], acc, is_token & (columns[None, :] < N))


@triton.jit
def paged_attention(
    Q, K, V, Out, Pages, queries, keys, table_width, sm_scale,
    D: tl.constexpr, PAGE: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    """Each sequence finds its keys and values in pages of a shared cache, through its row of a table."""
    seq, d = tl.program_id(1), tl.arange(0, D)[None, :]
    m = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    own = (seq * queries + m) * D + d
    q = tl.load(Q + own, m < queries, 0.0)
    top = tl.full((BLOCK_M,), float("-inf"), tl.float32)
    total = tl.zeros((BLOCK_M,), tl.float32)
    acc = tl.zeros((BLOCK_M, D), tl.float32)
    for start in range(0, keys, BLOCK_N):
        n = start + tl.arange(0, BLOCK_N)
        page = tl.load(Pages + seq * table_width + n // PAGE, n < keys, 0)
        at, is_key = (page * PAGE + n % PAGE)[:, None] * D + d, (n < keys)[:, None]
        scores = tl.where(is_key.T, tl.dot(q, tl.load(K + at, is_key, 0.0).T) * sm_scale, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        p, shrink = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        acc = tl.dot(p.to(q.dtype), tl.load(V + at, is_key, 0.0), acc * shrink[:, None])
        top, total = new_top, total * shrink + tl.sum(p, 1)
    tl.store(Out + own, acc / total[:, None], m < queries)


@triton.jit
def padded_attention(
    Q, K, V, Out, Lse, length, scale, D: tl.constexpr, PADDED: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    """The attention of kernels.py as Triton needs it for a head size that is no power of two."""
    head = tl.program_id(1) * length
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    d = tl.arange(0, PADDED)[None, :]
    q = tl.load(Q + (head + m[:, None]) * D + d, d < D, 0.0)
    top = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, PADDED), tl.float32)
    for start in range(0, length, BN):
        at = (head + start + tl.arange(0, BN)[:, None]) * D + d
        scores = tl.dot(q, tl.load(K + at, d < D, 0.0).T) * (scale * 1.4426950408889634)
        v = tl.load(V + at, d < D, 0.0)
        new_top = tl.maximum(top, tl.max(scores, 1))
        p = tl.exp2(scores - new_top[:, None])
        shrink = tl.exp2(top - new_top)
        acc = tl.dot(p.to(v.dtype), v, acc * shrink[:, None])
        top, total = new_top, total * shrink + tl.sum(p, 1)
    tl.store(Lse + head + m, top + tl.log2(total))
    tl.store(Out + (head + m[:, None]) * D + d, acc / total[:, None], d < D)
