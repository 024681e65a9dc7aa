"""Chains of operations on tiles of any extents, with what NumPy makes of them.

Each step's text ends in the tile's small whole numbers, but leaves other values in what a GPU pads the tile with.
"""

import math

import numpy as np

from .source import F16, F32, I16, I32, I64, Source, TooLarge, padded_size

MOST_ELEMENTS = 8192
EXTENTS = [1, 2, 3, 5, 6, 7, 8, 12, 16, 17, 24, 31, 32, 40, 48, 64, 80, 96, 100, 128, 192, 781]


def subscript(axis, text):
    return f"[{':, ' * axis}{text}]"


class Chain(Source):
    """Each step returns its text for the kernel and for NumPy, in terms of `x`."""

    def __init__(self, seed):
        super().__init__(seed)
        self.dtype = self.pick(I32, I32, F32, F32, F16, I16, I64)
        self.reference = []
        self.shape = ()

    def random_shape(self):
        while True:
            shape = tuple(self.pick(*EXTENTS) for _ in range(self.pick(1, 2, 2, 2, 3)))
            if padded_size(shape) <= MOST_ELEMENTS:
                return shape

    def offsets(self, shape, order):
        """Of a dense array whose axes lie in memory in this order."""
        strides = {axis: math.prod(shape[inner] for inner in order[i + 1 :]) for i, axis in enumerate(order)}
        spreads = [", ".join(":" if each == axis else "None" for each in range(len(shape))) for axis in order]
        terms = [f"tl.arange(0, {shape[axis]})[{spread}] * {strides[axis]}" for axis, spread in zip(order, spreads)]
        return " + ".join(terms) or "0"

    def loaded_tile(self, shape):
        order = self.rng.sample(range(len(shape)), len(shape)) if self.chance(0.3) else list(range(len(shape)))
        array = self.array("In", math.prod(shape), self.dtype, -3, 3)
        stored = f"{array}.astype(int).reshape({[shape[axis] for axis in order]})"
        return f"tl.load({array} + ({self.offsets(shape, order)}))", f"{stored}.transpose({np.argsort(order).tolist()})"

    def axis(self):
        return self.rng.randrange(len(self.shape))

    def slice(self):
        axis = self.axis()
        length, unit = self.shape[axis], self.pick(1, 2, 8, 16, 32)
        start = self.rng.randrange(0, length, unit)
        step = self.pick(1, 1, 1, 2, 3, 4, -1, -2)
        stop = self.pick("", start + unit * self.rng.randint(1, 4)) if step > 0 else ""
        text = "x" + subscript(axis, f"{start}:{stop}:{step}" if self.chance(0.8) or len(self.shape) == 1 else start)
        return text, text

    def roll(self):
        axis, shift = self.axis(), self.rng.randint(-3, 3) * self.pick(1, 8, 16, 32)
        return f"tl.roll(x, {shift}, {axis})", f"np.roll(x, {shift}, {axis})"

    def cat(self):
        axis = self.axis()
        shape = (*self.shape[:axis], self.pick(*EXTENTS[:-2]), *self.shape[axis + 1 :])
        other = ("x * 2",) * 2 if self.chance(0.4) else self.loaded_tile(shape)
        order = self.pick(1, -1)
        ours, theirs = (", ".join(["x", side][::order]) for side in other)
        return f"tl.cat({ours}, dim={axis})", f"np.concatenate([{theirs}], {axis})"

    def reshape(self):
        kept = self.pick(0, 0, self.axis())
        left, shape = math.prod(self.shape[kept:]), list(self.shape[:kept])
        for _ in range(self.rng.randrange(3 - kept)):
            shape.append(self.pick(*(n for n in range(1, left + 1) if left % n == 0)))
            left //= shape[-1]
        return (f"x.reshape({[*shape, left]})",) * 2

    def permute(self):
        order = self.rng.sample(range(len(self.shape)), len(self.shape))
        return f"x.permute({order})", f"x.transpose({order})"

    def combine(self):
        """Takes a reduction or a scan off the tile, which keeps its shape."""
        axis, name = self.axis(), self.pick("sum", "max", "min", "argmax", "user", "cumsum", "reversed")
        along = self.pick(axis, axis, None) if name in ("sum", "max", "user") else axis
        ours, theirs = {
            "user": (
                f"tl.reduce(w, {along}, lambda a, b: a + b + 1, True)",
                f"(x + 1).sum({along}, keepdims=True) - 1",
            ),
            "cumsum": (f"tl.cumsum(w, {axis})", f"x.cumsum({axis})"),
            "reversed": (f"tl.cumsum(w, {axis}, True)", f"np.flip(np.flip(x, {axis}).cumsum({axis}), {axis})"),
        }.get(name, (f"tl.{name}(w, {along}, keep_dims=True)", f"x.{name}({along}, keepdims=True)"))
        return f"x - ({ours.replace('(w', '(x.to(tl.int32)')} & 7).to(x.dtype)", f"x - ({theirs} & 7)"

    def dot(self):
        if len(self.shape) != 2:
            return self.reshape()
        (ours, theirs), operand = self.loaded_tile((self.shape[1], self.pick(*EXTENTS[:-1]))), self.pick(F16, F32)
        a, b = f"x.to({operand.text})", f"{ours}.to({operand.text})"
        product = self.pick(f"tl.dot({a}, {b})", f"tl.dot({b}.T, {a}.T).T")
        return f"({product}.to(tl.int32) & 7).to(x.dtype)", f"x @ {theirs} & 7"

    def sort(self):
        axis = self.axis()
        return (f"tl.sort(x, {axis})", f"np.sort(x, {axis})") if padded_size(self.shape) <= 512 else self.roll()

    def add_loaded(self):
        ours, theirs = self.loaded_tile(self.shape)
        return f"x + {ours}", f"x + {theirs}"

    def step(self):
        steps = [self.slice, self.roll, self.cat, self.reshape, self.combine, self.dot] * 2
        ours, theirs = self.pick(*steps, self.permute, self.sort, self.add_loaded)()
        blanks = {name: np.zeros(int(text[4:].partition(",")[0])) for name, text in self.arrays.items()}
        shape = eval(theirs, {"np": np, "x": np.zeros(self.shape, int), **blanks}).shape
        if max(padded_size(shape), *(blank.size for blank in blanks.values())) > MOST_ELEMENTS:
            raise TooLarge
        repeats = 2 if shape == self.shape and self.chance(0.2) else 1
        self.here.add(*["for _ in range(2):"] * (repeats - 1), "    " * (repeats - 1) + f"x = ({ours}) + 1")
        self.reference += [f"x = ({theirs}) + 1"] * repeats
        self.shape = shape

    def write(self):
        self.shape = self.random_shape()
        ours, theirs = self.loaded_tile(self.shape)
        self.here.add(f"x = {ours} + 1")
        self.reference.append(f"x = {theirs} + 1")
        for _ in range(self.rng.randint(2, 5)):
            self.step()
        out = self.array("Out", math.prod(self.shape), self.dtype, 0, 0)
        self.here.add(f"tl.store({out} + ({self.offsets(self.shape, list(range(len(self.shape))))}), x)")
        lines = [f"def reference({', '.join(self.arrays)}):", *self.reference, "return x.ravel()\n"]
        return self.module((1,), num_warps=self.pick(1, 2, 4, 4, 8)) + "\n\n" + "\n    ".join(lines)
