"""Chooses a few cases from a large product of parameters. MORE_CASES=10 in the environment takes ten times as many."""

import itertools
import os
import random

import numpy as np
import pytest

WARPS = [1, 2, 4, 8, 16]


def label(value):
    if isinstance(value, type):
        return np.dtype(value).name
    if isinstance(value, tuple):
        return ("x" if all(type(item) is int for item in value) else "-").join(map(label, value))
    return str(value)


def cases(count=0, /, **axes):
    """Parametrizes a test with `count` cases, or more until each value of each axis has appeared.

    Each case brings together as many new pairs of values as it can. An axis named `a__b` holds tuples for `a` and `b`.
    """
    choices, rng = list(axes.values()), random.Random(0)
    unused = [set(range(len(values))) for values in choices]
    met, rows = set(), []
    count = max(count, *map(len, choices)) * int(os.environ.get("MORE_CASES", "1"))

    def pairs(row):
        return set(itertools.combinations(enumerate(row), 2))

    def candidate():
        return tuple(rng.choice(sorted(left) or range(len(values))) for left, values in zip(unused, choices))

    while len(rows) < count or any(unused):
        row = max((candidate() for _ in range(24)), key=lambda row: (row not in rows, len(pairs(row) - met)))
        if row in rows:
            break
        rows.append(row)
        met |= pairs(row)
        for left, index in zip(unused, row):
            left.discard(index)

    names = [name for axis in axes for name in axis.split("__")]
    parameters = []
    for row in sorted(rows):
        picked = [values[index] for values, index in zip(choices, row)]
        flat = [item for axis, value in zip(axes, picked) for item in (value if "__" in axis else [value])]
        words = [f"{name}={label(v)}" if isinstance(v, int) else label(v) for name, v in zip(names, flat)]
        parameters.append(pytest.param(*flat, id="-".join(words)))
    return pytest.mark.parametrize(names, parameters)
