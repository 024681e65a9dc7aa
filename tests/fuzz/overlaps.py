"""Loops of dots whose operands, sums and results are views of the same bytes.

A program's accesses take effect in order through any of the views. Each program has a part of every array to itself.
"""

import math
from typing import NamedTuple

from .accesses import Access, Matrix, Origin, base_of, origin_at
from .dots import Dots
from .source import BF16, F16, F32, I8, I16, I32, DType, Tile


class Pool(NamedTuple):
    """One array, of `rows` rows for each program."""

    name: str
    dtype: DType
    rows: int
    pitch: int
    views: list


class Overlaps(Dots):
    def __init__(self, seed):
        super().__init__(seed)
        self.oddness, self.spelling.oddness = self.pick(0.05, 0.1, 0.2), self.pick(0, 0, 0.05, 0.15)
        self.dtype, self.wide = self.pick(F16, F16, BF16, F32), F32
        self.grid = self.pick((1,), (1,), (2,), (3,), (2, 2))
        self.num_warps, self.m = self.pick((4, 64), (4, 64), (4, 64), (8, 128), (4, 16), (2, 32))
        self.n = self.k = self.pick(32, 64, 64) if self.m >= 64 else self.m
        self.is_ragged = self.attends = False
        self.runs, self.pools, self.own_tables = math.prod(self.grid), {}, []
        self.has_tiles = self.chance(0.4)  # and then writes nothing in its loops of dots, so that gates can serve

    def write(self):
        self.identify_program()
        shape = self.m, self.n
        self.sums = [Tile(self.let("acc", self.zeros(shape)), shape, self.wide)]
        self.some_steps(0, 0, 0, 1)
        if self.chance(0.8 if self.has_tiles else 0.15):
            self.loop(self.pick(2, 3) if self.has_tiles else 2, self.main_part)
        else:
            self.main_part()
        self.store_last(self.sums[0])
        return self.finish(num_stages=self.pick(2, 3, 3, 4))

    def main_part(self):
        def body():
            self.some_steps(0, 0, 0, 1)
            self.pick(self.accumulate, self.accumulate, self.recur)()
            self.some_steps(0, 1, 1, 2)

        def streaming_body():
            steps = [self.accumulate] + [self.count] * self.chance(0.2)
            for step in self.rng.sample(steps, len(steps)):
                step()

        self.loop(self.pick(3, 5, 6), streaming_body if self.has_tiles else body)
        self.some_steps(*(1, 1, 2, 3) if self.has_tiles else (0, 0, 1, 2))

    def some_steps(self, *counts):
        steps = [self.store_operand] * 3 + [self.store_sum] * 3 + [self.add_stored, self.update_stored] * 2
        steps += [self.store_twice, self.scatter, self.add_in_place, self.count, self.revise_table]
        steps += [self.use_other_type] * (self.dtype != F32)
        for _ in range(self.pick(*counts)):
            if self.odd():
                with self.block(f"if {self.condition()}:"):
                    self.pick(*steps)()
            else:
                self.pick(*steps)()

    def small(self, text):
        """Never -0, which a view of another type would tell from 0."""
        return f"(({text}).to(tl.int32) % 3).to(tl.float32)"

    def operand(self, shape, dtype, depth_axis):
        if dtype != self.dtype or self.chance(0.4 if self.has_tiles else 0.65):
            return self.load(shape, dtype, depth_axis, self.here)
        return Tile(self.let("x", self.in_pool("Small", shape).load()), shape, dtype)

    # Steps

    def store_operand(self):
        acc = self.sums[0]
        self.in_pool("Small", acc.shape).store(self.small(f"{acc.text} + {self.pick(0, 1)}"))

    def store_sum(self):
        acc = self.sums[0]
        self.in_pool("Own", acc.shape).store(self.pick(acc.text, f"tl.maximum({acc.text}, 0)", f"{acc.text} + 1"))

    def store_twice(self):
        self.store_sum()
        self.store_sum()

    def add_stored(self):
        acc = self.sums[0]
        self.here.add(f"{acc.text} += {self.small(self.in_pool(self.pick('Own', 'Small'), acc.shape).load())}")

    def update_stored(self):
        acc = self.sums[0]
        self.in_pool("Own", acc.shape).update(self.pick("add", "add", "max", "xchg"), acc.text)

    def add_in_place(self):
        acc = self.sums[0]
        tile = self.in_pool("Own", acc.shape)
        tile.store(f"{acc.text} + {self.small(self.let('x', tile.load()))}")

    def count(self):
        self.here.add(f"tl.atomic_add({self.array('Count', 2, I32, 0, 2)} + {self.pick(0, 'me % 2')}, 1)")

    def revise_table(self):
        """Changes a number that the program has loaded, or will, to decide the length of a loop."""
        if not self.own_tables:
            return self.count()
        at, most = self.pick(*self.own_tables)
        self.here.add(f"tl.store({at}, (tl.load({at}) + {self.pick(1, 2)}) % {most + 1})")

    def trips(self, most):
        if not self.has_tiles or self.chance(0.7):
            return super().trips(most)
        self.own_tables.append((f"{self.array('Lengths', self.me.most + 1, I32, 0, most)} + me", most))
        return self.let("length", f"tl.load({self.own_tables[-1][0]})")

    def recur(self):
        """A state that passes through memory from trip to trip."""
        shape = self.sums[0].shape
        product = self.product(shape)
        state = self.let("x", self.in_pool("Own", shape).load())
        self.in_pool("Own", shape).store(f"{state} + {product.text}")

    def scatter(self):
        acc, pool = self.sums[0], self.pool(self.pick("Own", "Small"))
        view = self.view(pool, pool.dtype, acc.shape)
        rows = f"(tl.arange(0, {self.m}) * {self.pick(3, 5, 7)} + {self.here.scalars[-1].text}) % {self.m}"
        pointers = f"{base_of(self, view)} + ({rows})[:, None] * {view.texts[2]} + tl.arange(0, {self.n})[None, :]"
        self.here.add(f"tl.store({pointers}, {self.small(acc.text)})")

    def use_other_type(self):
        """Reads or writes the 16-bit operands as integers."""
        acc, dtype = self.sums[0], self.pick(I8, I16, I32)
        access = self.in_pool("Small", acc.shape, dtype)
        if dtype == I8 or self.chance(0.5):  # a lone byte might not leave a small whole number
            return self.here.add(f"{acc.text} += {self.small(f'{access.load()}.to(tl.int32) % 7')}")
        bits = f"({self.small(acc.text)}.to({self.dtype.text}).to(tl.uint16, bitcast=True).to(tl.int32))"
        access.store(bits if dtype == I16 else f"{bits} * 65537")

    # Views

    def pool(self, prefix):
        if prefix not in self.pools:
            dtype, rows = self.dtype if prefix == "Small" else self.wide, self.m * self.pick(2, 4, 8)
            pitch = self.n * self.pick(1, 1, 2) + self.spelling.usually(0, 16, 4)
            name = self.outside(prefix, f"new({(self.me.most + 1) * rows * pitch}, {dtype.name}, -2, 2)")
            self.pools[prefix] = Pool(name, dtype, rows, pitch, [])
        return self.pools[prefix]

    def view(self, pool, dtype, shape):
        """One with room for this tile, from somewhere in the program's part to the end of that."""
        fitting = [view for view in pool.views if view.dtype == dtype and view.extents[0] >= shape[0]]
        if fitting and self.chance(0.25):
            return self.pick(*fitting)
        down = self.pick(0, 0, 0, self.m, self.m, self.m // 2, 1, pool.rows // 2)
        across = 16 if pool.pitch > self.n + 16 and self.chance(0.2) else 0
        across = self.spelling.usually(across, 2, 4) if pool.pitch > self.n else across
        shift, pitch, plane, width = (
            count * pool.dtype.bytes // dtype.bytes
            for count in (down * pool.pitch + across, pool.pitch, pool.rows * pool.pitch, pool.pitch - across)
        )
        name = self.launched(pool.name.rstrip("0123456789"), f"{pool.name}.view({dtype.name})[{shift}:]")
        extents = pool.rows - down, width
        numbers = zip(["rows", "cols", "pitch", "plane"], [*extents, pitch, plane])
        texts = tuple(str(n) if self.chance(0.3) else self.argument(prefix, n) for prefix, n in numbers)
        is_aligned = all(n * dtype.bytes % 16 == 0 for n in (shift, pitch, plane))
        matrix = Matrix(name, dtype, self.me, extents, pitch, plane, is_aligned, texts)
        pool.views.append(self.placed(matrix, pool.name))
        return pool.views[-1]

    def in_pool(self, prefix, shape, dtype=None):
        pool = self.pool(prefix)
        view = self.view(pool, dtype or pool.dtype, shape)
        index = self.here.index
        row = Origin("0", 0)
        if index and self.chance(0.7):
            factor = max(self.pick(shape[0], shape[0], shape[0], 16, 1) // index.unit, 1)
            row = Origin("0", index.most * factor, index.text, factor)
        elif self.odd():
            row = origin_at(self, self.here, shape[0], False, True)
        return Access(self, self.here, view, (row, Origin("0", 0)), shape, False)
