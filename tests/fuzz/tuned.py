"""Products and attention in the forms that the schedule has most passes for, with odd sizes and a stray step or two."""

import contextlib
import math

from .accesses import Access, Matrix, Origin
from .dots import Dots
from .source import BF16, F16, F32, Scalar, Tile


class Product(Dots):
    """Programs share the tiles of one result, so that persistent blocks loop, pair up and delay their stores."""

    fitted_warps = 8

    def __init__(self, seed):
        super().__init__(seed)
        self.spelling.oddness = self.pick(0, 0, 0.1, 0.2)
        if self.chance(0.4) and self.dtype.bytes == 2:
            self.num_warps, self.m, self.n, self.k = (
                self.pick(8, 8, 4),
                *self.pick((128, 256), (256, 128), (128, 192), (128, 128)),
                64,
            )
        self.tiles = self.pick((2, 2), (1, 3), (3, 1), (3, 2), (2, 3), (1, 1), (5, 1))
        self.grid, self.runs = self.pick(self.tiles, (math.prod(self.tiles),)), math.prod(self.tiles)
        self.unit = self.pick(16, 16, 8, 8, 8, self.usually(8, 4, 1))  # of the pitches

    def matrix(self, prefix, dtype, extents, most=2):
        pitch = -(-extents[1] // self.unit) * self.unit
        pitch += self.unit * (pitch % 16 == 0 and self.chance(0.7))
        texts = [self.argument(name, n) for name, n in zip(["rows", "cols", "pitch"], [*extents, pitch])]
        pointer = self.array(prefix, pitch * extents[0], dtype, -most, most)
        return Matrix(pointer, dtype, None, extents, pitch, 0, pitch * dtype.bytes % 16 == 0, (*texts, "None"))

    def tile_of(self, prefix, dtype, extents, origins, shape, most=2):
        order = -1 if self.chance(0.4 if prefix == "In" else 0.1) else 1
        matrix = self.matrix(prefix, dtype, extents[::order], most)
        return Access(self, self.here, matrix, origins[::order], shape[::order], order < 0)

    def cut(self, size, count):
        """An extent that this many tiles cover."""
        cut = self.pick(0, self.rng.randrange(size), self.rng.randrange(size) // 8 * 8)
        return max(size * count - cut, 1)

    def steps(self, size, count, place=None):
        """The loop along an axis that is summed over, its origin and the axis's extent. It may follow a `place`."""
        extent, name = self.cut(size, count), self.name("i")
        end = self.argument("end", self.usually(extent, extent, extent, 0))
        end = f"min({end}, (me + 1) * {size})" if self.odd(0.3) else end
        first, last = "0", f"tl.cdiv({end}, {size})"
        if place:
            first = self.pick(first, first, place, f"max({place} - 1, 0)")
            last = self.pick(last, f"min({last}, {place} + 1)") if first != place else last
        return self.counted(Scalar(name, count - 1), first, last), Origin("0", (count - 1) * size, name, size), extent

    @contextlib.contextmanager
    def counted(self, index, first, last):
        name, is_while = index.text, self.flow.odd()
        self.here.add(*[f"{name} = {first}"] * is_while)
        header = f"while {name} < {last}:" if is_while else f"for {name} in range({first}, {last}):"
        with self.block(header, index, int(first == "0")) as scope:
            scope.last_lines += [f"{name} += 1"] * is_while
            yield
            self.add_jumps(scope)

    def write(self):
        self.identify_program()
        rows, cols = self.tiles
        places = [each.text for each in self.ids]
        if len(self.grid) == 1:
            places = self.pick((f"me // {cols}", f"me % {cols}"), (f"me % {rows}", f"me // {rows}"))
        shape = self.m, self.n
        row, col = (
            Origin(f"{self.let('s', at)} * {n}", (count - 1) * n) for at, n, count in zip(places, shape, self.tiles)
        )
        m, n = map(self.cut, shape, self.tiles)
        acc = Tile(self.let("acc", self.zeros(shape)), shape, self.wide)
        self.sums.append(acc)
        loop, depth, k = self.steps(self.k, self.pick(1, 2, 3, 5, 6))
        with loop:
            a = self.let("x", self.tile_of("In", self.dtype, (m, k), (row, depth), (self.m, self.k)).load())
            b = self.let("x", self.tile_of("In", self.dtype, (k, n), (depth, col), (self.k, self.n)).load())
            self.here.add(f"{acc.text} = tl.dot({a}, {b}, {acc.text}, out_dtype={self.wide.text})")
        if self.odd():
            self.pick(self.add_vector, self.add_vector, self.rescale, self.mix, self.rearrange)()
        stored = self.usually(F16, BF16, F32) if self.wide == F32 else self.wide
        self.tile_of("Out", stored, (m, n), (row, col), shape).store(acc.text)
        return self.finish(num_stages=self.pick(2, 3, 3, 4, 4))


class Attention(Product):
    """A true online softmax. Scores are few whole numbers, so each weight is a power of two, or else 0 or 1."""

    def lay_out(self, blocks, heads):
        """Makes the grid, and gives the number of a program's block of queries."""
        count = self.pick(blocks, self.argument("blocks", blocks))
        self.grid, place = self.pick(
            ((blocks, heads), "tl.program_id(0)"),
            ((blocks, heads), "tl.num_programs(0) - 1 - tl.program_id(0)"),
            ((heads, blocks), "tl.program_id(1)"),
            ((1, heads, blocks), "tl.program_id(2)"),
            ((blocks * heads,), f"tl.program_id(0) % {count}"),
            ((blocks * heads,), f"tl.program_id(0) // {self.argument('heads', heads)}"),
        )
        self.identify_program()
        return self.let("s", place)

    def masked(self, scores, place, key, keys):
        """Under a causal mask, a window or a length, each of which leaves some trips whole."""
        shift = self.argument("shift", self.pick(0, 1, self.n - 1, self.n, 2 * self.n, -1, 2**31 - self.m // 2))
        rows = f"({place} * {self.m} + {shift} + tl.arange(0, {self.m}))[:, None]"
        cols = f"({key.text} + tl.arange(0, {self.n}))[None, :]"
        window = self.argument("window", self.pick(self.m, self.m + self.n - 1, self.m + self.n, 4 * self.m))
        bounds = [
            f"{rows} >= {cols}",
            f"{cols} < {keys}",
            f"{rows} - {cols} < {window}",
            f"{cols}.to(tl.int64) < {keys}",
        ]
        visible = " & ".join(f"({bound})" for bound in self.rng.sample(bounds, self.pick(1, 1, 2, 3)))
        return self.pick(
            f"tl.where({visible}, {scores}, -float('inf'))",
            f"tl.where({visible}, {scores}, -float('inf'))",
            f"tl.where(~({visible}), -float('inf'), {scores})",
            f"{scores} + tl.where({visible}, 0, -float('inf'))",
        )

    def write(self):
        dtype, self.wide = self.pick(F16, BF16), F32
        self.num_warps, self.m = self.pick((8, 128), (8, 128), (4, 64), (4, 128), (4, 32))
        self.n, self.k = (self.extent(self.pick(32, 64, 64, 128)) for _ in range(2))
        power, scale = self.pick(("tl.exp2", 1.0), ("tl.exp2", 1.0), ("tl.exp2", -1.0), ("tl.exp", 256.0))
        place = self.lay_out(self.pick(1, 2, 3), self.pick(1, 1, 2, 3))
        programs = self.me.most + 1
        m, row, head = self.cut(self.m, programs), Origin(f"me * {self.m}", self.me.most * self.m), Origin("0", 0)
        q = self.let("x", self.tile_of("In", dtype, (m, self.k), (row, head), (self.m, self.k), 1).load())
        q = self.let("x", f"tl.where(tl.arange(0, {self.k})[None, :] % {self.k // 3 + 1} == 1, {q}, 0)")
        top, total = (self.let("row", f"tl.full(({self.m},), {start}, tl.float32)") for start in (-3 * abs(scale), 0))
        acc = self.let("acc", f"tl.zeros(({self.m}, {self.k}), tl.float32)")
        for _ in range(self.pick(1, 1, 2)):
            loop, key, keys = self.steps(self.n, self.pick(1, 2, 3, 4), self.pick(place, None))
            with loop:
                k = self.let("x", self.tile_of("In", dtype, (self.k, keys), (head, key), (self.k, self.n), 1).load())
                scores = self.let("x", f"tl.dot({q}, {k}) * {self.argument('scale', scale)}")
                if self.chance(0.6):
                    scores = self.let("x", self.masked(scores, place, key, keys))
                new_top = self.let("x", f"tl.maximum({top}, tl.max({scores}, 1))")
                p = self.let("x", f"{power}({scores} - {new_top}[:, None])")
                shrink = self.let("x", f"{power}({top} - {new_top})")
                self.here.add(f"{total} = {total} * {shrink} + tl.sum({p}, 1)")
                v = self.let("x", self.tile_of("In", dtype, (keys, self.k), (key, head), (self.n, self.k)).load())
                self.here.add(
                    f"{acc} = tl.dot({p}.to({dtype.text}), {v}, {acc} * {shrink}[:, None])", f"{top} = {new_top}"
                )
        out = self.array("Out", programs * self.m, F32, 0, 0)
        self.here.add(f"tl.store({out} + {row.text} + tl.arange(0, {self.m}), {total} + {top})")
        self.tile_of("Out", self.pick(dtype, F32), (m, self.k), (row, head), (self.m, self.k)).store(acc)
        return self.finish(num_stages=self.pick(1, 2, 3, 3))
