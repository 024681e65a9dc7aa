"""Structured control flow means what Python's own does."""

import itertools
import random

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.frontend import One, Runtime, build_kernel

from .snippets import build, kernel_of, module_of


class RandomFunction:
    """The text of a function of three integers that branches, loops and leaves early."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = (f"t{i}" for i in itertools.count())
        self.text = "\n".join(["def f(a, b, c):", *self.block(["a", "b", "c"], 1, False), "    return a + b, c", ""])

    def value(self, known):
        x, y = self.random.choices(known, k=2)
        form = self.random.choice(["({} * 3 + {}) & 63", "({} ^ {}) + 1", "{0} if {1} & 1 else {1} + 2", "7"])
        return form.format(x, y)

    def test(self, known):
        x, y = self.random.choices(known, k=2)
        return self.random.choice([f"{x} & 1", f"{x} < {y}", f"{x} > 3 and {y} & 2 == 0", f"{x} & 3 == 1", "0", "1"])

    def block(self, known, depth, in_loop):
        known, lines = list(known), []
        for _ in range(self.random.randint(1, 3 if depth > 1 else 4)):
            lines += self.statement(known, depth, in_loop)
        if depth > 1 and self.random.random() < 0.4:
            exits = [f"return ({self.value(known)}), c"] + ["break", "continue"] * 2 * in_loop
            lines.append("    " * depth + self.random.choice(exits))
        return lines

    def statement(self, known, depth, in_loop):
        pad, name = "    " * depth, next(self.names)
        kind = self.random.choice(["set", "new", "if", "if", "loop"][: 5 if depth < 4 else 2])
        if kind in ("set", "new"):
            line = f"{pad}{name if kind == 'new' else self.random.choice('abc')} = {self.value(known)}"
            known += [name] * (kind == "new")
            return [line]
        if kind == "if":
            lines = [f"{pad}if {self.test(known)}:", *self.block(known, depth + 1, in_loop)]
        else:
            ranges = ["range(a & 3)", "range(5, b & 3, -2)", "tl.static_range(2)"]
            heads = [[f"{pad}for {name} in {each}:"] for each in ranges]
            heads.append([f"{pad}{name} = 0", f"{pad}while {name} < (c & 3):", f"{pad}    {name} += 1"])
            lines = [*self.random.choice(heads), *self.block([*known, name], depth + 1, True)]
        if self.random.random() < (0.5 if kind == "if" else 0.2):
            lines += [f"{pad}else:", *self.block(known, depth + 1, in_loop)]
        return lines


def compare_with_python(seed):
    text = RandomFunction(seed).text
    kernel = kernel_of(
        """
        at = tl.program_id(0)
        x, y = f(tl.load(source + 3 * at), tl.load(source + 3 * at + 1), tl.load(source + 3 * at + 2))
        tl.store(out + 2 * at, x)
        tl.store(out + 2 * at + 1, y)
        """,
        "source, out",
        f=tegula.jit(module_of(text)["f"]),
    )
    source, out = np.random.default_rng(seed).integers(0, 16, (24, 3), np.int32), np.zeros((24, 2), np.int32)
    kernel[(24,)](source, out, num_warps=1)
    plain = module_of(text)["f"]  # tl.static_range is an ordinary iterable
    assert out.tolist() == [list(plain(*row)) for row in source.tolist()], text


@pytest.mark.devices("cpu")
def test_random_functions_agree_with_python(device):
    for seed in range(150):
        compare_with_python(seed)


@pytest.mark.parametrize("seed", range(1000, 1004))
def test_random_functions_on_each_executor(device, seed):
    compare_with_python(seed)


@tegula.jit
def first_row_with(rows, value, N: tl.constexpr):
    row = 0
    while True:
        block = tl.load(rows + row * N + tl.arange(0, N))
        if tl.max(block == value):
            return row, block
        row += 1


def test_an_endless_loop_returns_blocks(device):
    @tegula.jit
    def kernel(rows, out, value, N: tl.constexpr):
        row, block = first_row_with(rows, value, N)
        tl.store(out + tl.arange(0, N), block + 1000 * row)

    rows, out = np.arange(320, dtype=np.int32).reshape(5, 64), np.zeros(64, np.int32)
    kernel[(1,)](rows, out, 200, 64)
    assert out.tolist() == (rows[3] + 3000).tolist()


@pytest.mark.parametrize("n", [1, 2])
def test_an_argument_equal_to_1_acts_as_any_other(device, n):
    @tegula.jit
    def kernel(out, n):
        tl.store(out, n.to(tl.int64) << 40)
        if tl.program_id(0) == 0:
            n += 2
        tl.store(out + 1, n)

    @tegula.jit
    def count_down(out, n):
        steps = 0
        while n > 0:
            n -= 1
            steps += 1
        tl.store(out + 2, steps + tl.zeros_like(n).to(n.dtype))

    out = np.zeros(3, np.int64)
    kernel[(1,)](out, n)
    count_down[(1,)](out, n)
    assert out.tolist() == [n << 40, n + 2, n]


def test_tuples_are_carried_and_merged_leaf_by_leaf(device):
    @tegula.jit
    def kernel(out, n):
        state = (0, (1, None, tl.int64))
        for i in range(n):
            if i != 2:
                state = (state[1][0], (state[0] + state[1][0], None, tl.int64))
        tl.store(out, state[0].to(state[1][2]))

    out = np.zeros(1, np.int64)
    kernel[(1,)](out, 11)
    assert out[0] == 55


def test_a_constant_stays_one_if_only_uncompiled_code_assigns_it():
    build("""
        N: tl.constexpr = 8
        for i in range(n):
            if N > 8:
                N = 4
            tl.arange(0, N)
        tl.arange(0, N)
        """)


def test_an_inner_loop_may_reuse_a_name_as_its_index():
    build("i = n\nfor j in range(n):\n    for i in range(n):\n        tl.store(q, i)")


def test_an_early_return_needs_one_branch_and_no_flag():
    text = build("if n > 0:\n    return\ntl.store(p, s)").ir.text(False)
    assert text.count(" if ") == 1 and "= if" not in text


def test_a_loop_carries_only_what_changes():
    kernel = kernel_of(
        """
        b = tl.make_block_ptr(p, (n, n), (n, one), (0, 0), (16, 32), (1, 0))
        for i in range(n):
            tl.store(b, 0.0)
            b = tl.advance(b, (0, 32))
        """,
        "p, n, one",
    )
    text = build_kernel(kernel, [Runtime("*fp32"), Runtime("i32"), One()]).ir.text(False)
    (head,) = (line for line in text.splitlines() if " for " in line)
    assert head.count(": i32") == 2 and head.count(":") == 2  # the index and one offset


@tegula.jit
def first_above(x, limit):
    for i in range(x.shape[0]):
        if x[i] > limit:
            return x[i]
    return -1


@tegula.jit
def widening(X, Out, n, step):
    i = tl.arange(0, 8)
    total, at, offset, pair = 0, X, 2**31 - 1, (0, 0)
    for _ in range(n):
        total += tl.load(at + i)
        offset, pair = offset + step, (pair[1], total)
        at += 8
    if n > 2:
        extra = n
    else:
        extra = 0.5 * i
    tl.store(Out + i, total + extra)
    tl.store(Out + 8 + i, pair[0])
    tl.store(Out + 16, offset)
    tl.store(Out + 17, first_above(tl.load(X + i), n * 3))


@pytest.mark.parametrize("n", [0, 2, 3])
def test_types_promote_where_paths_meet(device, n):
    x, out = np.arange(24, dtype=np.float32).reshape(3, 8) + 0.25, np.zeros(18)
    widening[(1,)](x, out, n, 2**33)
    extra, above = n if n > 2 else 0.5 * np.arange(8), n * 3 + 0.25 if n < 3 else -1
    want = [*x[:n].sum(0) + extra, *x[: max(n - 1, 0)].sum(0), 2**31 - 1 + n * 2**33, above]
    assert out.tolist() == want
