"""Expressions that move elements about: views, slices, reductions, scans and dots."""

import math

from .shapes import subscript
from .source import BF16, BOOL, F8E4, F8E5, F16, F32, F64, I8, I32, TooLarge, padded_size
from .values import EXACT_UP_TO, Value, Values

MOST_ELEMENTS = 8192
POWERS, OTHER_EXTENTS = [1, 2, 4, 8, 16, 16, 32, 32, 64, 128, 512], [3, 5, 6, 12, 17, 24, 33, 48, 80, 96, 100, 300]


def with_extent(shape, axis, extent):
    return (*shape[:axis], extent, *shape[axis + 1 :])


class Views(Values):
    has_places = True  # an element's place in its tile may matter

    def __init__(self, seed):
        super().__init__(seed)
        self.extents = [self.pick(*POWERS, *OTHER_EXTENTS * self.chance(0.5)) for _ in range(3)]
        # A kernel with much of one or two things finds other bugs than one with a little of everything.
        self.favourites = self.rng.sample(range(8), self.pick(0, 1, 2)) * 6

    def shape(self):
        shape = tuple(self.pick(*self.extents) for _ in range(self.pick(0, 1, 1, 2, 2, 2, 3)))
        shape = self.pick(*self.variables()).shape if self.variables() and self.chance(0.5) else shape
        return shape if padded_size(shape) <= MOST_ELEMENTS // 2 else self.shape()

    def value(self, shape, dtype, depth):
        if padded_size(shape) > MOST_ELEMENTS:
            raise TooLarge
        return super().value(shape, dtype, depth)

    def makers(self):
        def of_tiles(maker):
            return lambda shape, *rest: (
                maker(shape, self.rng.randrange(len(shape)), *rest) if shape else (self.reduce(shape, *rest))
            )

        moves = [self.slice, self.cat, self.permute, self.reshape, self.shuffle, self.gather, self.scan, self.dot]
        moves += [moves[index] for index in self.favourites]
        return [*super().makers(), self.reduce, self.reduce, self.take, *map(of_tiles, moves)]

    def with_another_axis(self, shape, extents):
        axis = self.rng.randint(0, len(shape))
        shapes = [(*shape[:axis], extent, *shape[axis:]) for extent in extents]
        return self.pick(*[each for each in shapes if padded_size(each) <= MOST_ELEMENTS] or shapes), axis

    def summable(self, shape, dtype, depth, terms):
        dtype = {BOOL: I32, F8E4: F16, F8E5: F16}.get(dtype, dtype)
        dtype = F32 if EXACT_UP_TO.get(dtype, terms) < terms else dtype
        return self.fit(self.value(shape, dtype, depth), EXACT_UP_TO.get(dtype, 0) // terms)

    def reduced(self, x, axis, shape):
        terms, is_float = math.prod(x.shape) // math.prod(shape), x.dtype in EXACT_UP_TO
        forms = [f"tl.{name}({x}, {axis})" for name in ["sum", "sum", "max", "min"] + ["xor_sum"] * (not is_float)]
        forms += [f"tl.reduce({x}, {axis}, lambda a, b: {'a + b' if is_float else 'a + b + a * b'})"]
        forms += [f"tl.reduce(({x}, -{x}), {axis}, lambda a, b, c, d: (a + c, tl.where(b > d, b, d)))[1]"]
        if axis is not None and self.chance(0.15):
            return Value(f"tl.{self.pick('argmax', 'argmin')}({x}, {axis})", shape, I32)
        return Value(f"{self.pick(*forms)}.to({x.dtype.text})", shape, x.dtype, x.most * terms)

    def reduce(self, shape, dtype, depth):
        whole, axis = self.with_another_axis(shape, self.extents)
        if not shape and (other := self.shape()) and self.chance(0.5):
            whole, axis = other, None
        return self.reduced(self.summable(whole, dtype, depth, math.prod(whole) // math.prod(shape)), axis, shape)

    def scan(self, shape, axis, dtype, depth):
        x, reverse = self.summable(shape, dtype, depth, shape[axis]), self.chance(0.3)
        forms = [f"tl.cumsum({x}, {axis}, {reverse})"]
        forms += [f"tl.associative_scan({x}, {axis}, lambda a, b: tl.where(b > 0, b, a), {reverse})"]
        affine = f"tl.associative_scan(({x} | 1, {x}), {axis}, lambda a, b, c, d: (a * c, b * c + d), {reverse})[1]"
        forms += [affine] * (x.dtype not in EXACT_UP_TO)
        if len(shape) == 1 and self.chance(0.2):
            counted = self.value((self.pick(*self.extents),), I32, depth)
            return Value(f"tl.histogram({counted} % {shape[0] + 2}, {shape[0]})", shape, I32)
        return x._replace(text=f"{self.pick(*forms)}.to({x.dtype.text})", most=x.most * shape[axis])

    def take(self, shape, dtype, depth):
        whole, axis = self.with_another_axis(shape, [2, *self.extents])
        x, extent = self.value(whole, dtype, depth), whole[axis]
        if whole == (*shape, 2):
            return x._replace(text=f"tl.split({x})[{self.pick(0, 1)}]", shape=shape)
        place = self.pick(self.rng.randrange(-extent, extent), f"{self.pick(*self.here.scalars).text} % {extent}")
        return x._replace(text=f"{x}{subscript(axis, place)}", shape=shape)

    def slice(self, shape, axis, dtype, depth):
        start, step = self.pick(0, 0, 1, 8, 16, shape[axis]), self.pick(1, 1, 1, 2, 3)
        stop = start + shape[axis] * step
        x = self.value(with_extent(shape, axis, stop + self.pick(0, 0, 3, start, shape[axis])), dtype, depth)
        return x._replace(text=f"{x}{subscript(axis, f'{start}:{stop}:{step}')}", shape=shape)

    def cat(self, shape, axis, dtype, depth):
        if shape[axis] == 1:
            x = self.value(shape[:axis] + shape[axis + 1 :], dtype, depth)
            return x._replace(text=f"tl.expand_dims({x}, {axis})", shape=shape)
        cut = self.pick(shape[axis] // 2, self.rng.randrange(1, shape[axis]))
        a, b = (self.value(with_extent(shape, axis, n), dtype, depth - 1) for n in (cut, shape[axis] - cut))
        forms = [f"tl.cat({a}, {b}, dim={axis})"]
        forms += [f"tl.interleave({a}, {b})", f"tl.join({a}, {b}).reshape({shape})"] * (
            a.shape == b.shape and axis == len(shape) - 1
        )
        return Value(self.pick(*forms), shape, dtype, max(a.most, b.most))

    def permute(self, shape, axis, dtype, depth):
        order = self.rng.sample(range(len(shape)), len(shape))
        x = self.value(tuple(shape[order.index(each)] for each in range(len(shape))), dtype, depth)
        return x._replace(text=f"{x}.permute({order})", shape=shape)

    def reshape(self, shape, axis, dtype, depth):
        size = math.prod(shape)
        rows = self.pick(*(n for n in range(1, size + 1) if size % n == 0))
        x = self.value(self.pick((size,), (rows, size // rows), shape[::-1]), dtype, depth)
        return x._replace(text=f"{x}.reshape({shape})", shape=shape)

    def shuffle(self, shape, axis, dtype, depth):
        x = self.value(shape, dtype, depth)
        is_ordered = dtype.bytes > 1 and x.most != math.inf  # which may be NaN
        shift = self.pick(self.rng.randint(-9, 9), 16, f"{self.pick(*self.here.scalars).text} - 2")
        forms = [f"tl.flip({x}, {axis})", f"tl.roll({x}, {shift}, {axis})", f"{x}{subscript(axis, '::-1')}"]
        forms += [f"tl.sort({x}, {axis}, {self.chance(0.5)})"] * (padded_size(shape) <= 256 and is_ordered)
        return x._replace(text=self.pick(*forms))

    def gather(self, shape, axis, dtype, depth):
        extent = self.pick(*self.extents)
        x, index = self.value(with_extent(shape, axis, extent), dtype, depth), self.value(shape, I32, depth - 1)
        return x._replace(text=f"tl.gather({x}, ({index} & 65535) % {extent}, {axis})", shape=shape)

    def dot(self, shape, axis, dtype, depth):
        if len(shape) not in (2, 3):
            return self.scan(shape, axis, dtype, depth)
        k, operand = self.pick(*self.extents, 16, 32), self.pick(F16, F16, BF16, F32, F64, I8, F8E4, F8E5)
        most, wide = 2 if operand.bytes == 1 else 8, {I8: I32, F64: F64}.get(operand, F32)
        a, b = (
            self.fit(self.value(with_extent(shape, at, k), operand, depth - 1), most)
            for at in (len(shape) - 1, len(shape) - 2)
        )
        start = self.fit(self.value(shape, wide, depth - 1), 64) if self.chance(0.5) else None
        precision = self.usually("tf32", "ieee", "tf32x3") if operand == F32 else None
        text = f"tl.dot({a}, {b}, {start}, {precision!r}, out_dtype={wide.text})"
        return Value(text, shape, wide, (k * most * most + 64) * (wide != I32))
