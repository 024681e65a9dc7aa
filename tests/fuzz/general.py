"""Kernels of any statements: loads, stores and atomics, in loops and branches that may be left early.

Programs write to regions of their own, except by atomics that commute.
"""

import math
from types import MappingProxyType
from typing import NamedTuple

from .shapes import subscript
from .source import BOOL, F32, F64, I32, I64, U32, DType, Scalar, Scope, TooLarge
from .values import EXACT_UP_TO, Value, limits, spread
from .views import Views, with_extent

MOST_RUNS = 256  # of a statement in a launch
MOST_LINES = 150
MOST_ADDED, MOST_SUM = 64, 1 << 22


class Region(NamedTuple):
    """Each program has `size` elements of the array."""

    array: str
    dtype: DType
    size: int


class General(Views):
    options = MappingProxyType({})

    def __init__(self, seed):
        super().__init__(seed)
        self.grid = self.pick((1,), (2,), (3,), (5,), (2, 2), (1, 3), (2, 1, 2))
        self.num_warps = self.pick(1, 1, 2, 4, 4, 8, self.usually(4, 16, 32))
        self.runs = self.programs = math.prod(self.grid)
        self.regions, self.loops = [], []  # the scopes of the open loops
        self.asserts = self.chance(0.1)
        self.depth = self.pick(1, 2, 2, 3, 4)

    def write(self):
        text = "tl.program_id(0) + tl.num_programs(0) * (tl.program_id(1) + tl.num_programs(1) * tl.program_id(2))"
        self.here.add(f"me = {'tl.program_id(0)' if len(self.grid) == 1 else text}")
        self.here.scalars.append(Scalar("me", self.programs - 1))
        self.begin()
        self.statements(self.rng.randint(1, 6))
        results = [each for each in self.here.variables if each.text.startswith("acc")]
        for variable in results + [each for each in self.here.variables[-2:] if each not in results]:
            self.store_apart(variable)
        if len(self.here.lines) > MOST_LINES:
            raise TooLarge
        options = self.options | ({"debug": True, "sanitize_overflow": False} if self.asserts else {})
        return self.module(self.grid, num_warps=self.num_warps, num_stages=self.pick(1, 2, 3, 3, 4), **options)

    def begin(self):
        self.declare()

    def statements(self, count):
        for _ in range(count):
            choices = [self.declare, self.assign, self.assign, self.accumulate, self.accumulate, self.derive_scalar]
            choices += [self.loop, self.loop, self.branch] * (len(self.scopes) < 4)
            choices += [self.assume] + [self.check] * 3 * self.asserts
            self.pick(*choices, *self.writes(), *[self.leave] * self.odd())()

    def writes(self):
        return [self.store, self.store, self.store_in_region, self.update] + [self.store_in_place] * (not self.loops)

    def any_value(self):
        return self.value(self.shape(), self.dtype(), self.depth)

    # Variables

    def declare(self):
        value = self.any_value()
        self.named(value._replace(most=max(value.most, 8) * (value.dtype in EXACT_UP_TO)), "acc")

    def assign(self):
        targets = [each for each in self.variables() if each.text.startswith("acc") and each.most != MOST_SUM]
        target = self.pick(*targets)
        twins = [each for each in targets if each[1:] == target[1:] and each != target]
        if twins and self.chance(0.3):
            return self.here.add(f"{target}, {twins[0]} = {twins[0]}, {target}")
        if target.shape and self.has_places and self.chance(0.15):
            axis = self.rng.randrange(len(target.shape))
            start, step = self.rng.randrange(target.shape[axis]), self.pick(1, 1, 2)
            stop = self.rng.randint(start + 1, target.shape[axis])
            part = self.value(with_extent(target.shape, axis, len(range(start, stop, step))), target.dtype, self.depth)
            return self.here.add(f"{target}{subscript(axis, f'{start}:{stop}:{step}')} = {self.fit(part, target.most)}")
        value = self.value(target.shape, target.dtype, self.depth)
        if target.dtype not in (*EXACT_UP_TO, BOOL) and self.chance(0.6):
            value = self.of_integers(target, value)
        self.here.add(f"{target} = {self.fit(value, target.most)}")

    def accumulate(self):
        shape, dtype = self.shape(), self.pick(F32, F32, I32, I64, F64)
        value = self.fit(self.value(shape, dtype, self.depth), MOST_ADDED)
        total = self.let("acc", f"tl.full({shape}, {self.pick(0, 0, 1)}, {dtype.text})", self.scopes[0])
        self.scopes[0].variables.append(Value(total, shape, dtype, MOST_SUM * (dtype in EXACT_UP_TO)))
        self.here.add(f"{total} {self.pick('+=', '+=', '-=')} {value}")

    def derive_scalar(self):
        self.here.scalars.append(Scalar(self.let("s", f"({self.value((), I32, 2)} & 255) % 3"), 2))

    def assume(self):
        scalar = self.pick(*self.here.scalars)
        self.here.add(f"tl.assume({scalar.text} {self.pick('>= 0', f'<= {scalar.most}', f'< {scalar.most + 1}')})")

    def check(self):
        """Holds for each element, but perhaps not for padding."""
        value = self.fit(self.value(self.shape(), F32, 1), 64)
        self.here.add(f"tl.device_assert(tl.abs({value}) <= {value.most})")

    # Control

    def loop_header(self, name, most):
        """The index is from 0 to `most`, and is never the same twice."""
        scalar = self.pick(*self.here.scalars)
        computed = self.pick(f"({scalar.text} + {most}) % {most + 1}", self.loaded(-1, most, scalar))
        trips = self.usually(most, 0, 1, 2)
        trips = self.pick(trips, self.argument("trips", trips), self.argument("trips", trips), computed)
        option = self.usually("", ", num_stages=3", ", loop_unroll_factor=2", ", loop_unroll_factor=3")
        step = self.pick(2, 3, self.argument("step", 2))
        return self.usually(
            f"for {name} in tl.range(0, {trips}, 1{option}):",
            f"for {name} in tl.range(me % 3, {trips}, {step}{option}):",
            f"for {name} in tl.range({trips} - 1, -1, -{self.pick(1, 2)}{option}):",
            f"for {name} in tl.range(0, tl.cast({trips}, tl.int64), 1{option}):",
            f"for {name} in tl.static_range({self.pick(0, 2)}):",
            f"while {name} < {trips}:",
        )

    def loop(self):
        name, most = self.name("i"), self.pick(2, 3, 5, 9)
        if self.runs * most > MOST_RUNS:
            return self.assign()
        header = self.loop_header(name, most)
        self.here.add(*[f"{name} = 0"] * header.startswith("while"))
        self.runs *= most
        written = name
        if "tl.range(0, " in header and "int64" not in header and self.odd():
            written, start = self.name("far"), self.pick(2**31 - 1 - most, 1 - 2**31, -3)
            start = self.pick(start, self.argument("n", start))
            header = header.replace(name, written, 1).replace("range(0, ", f"range({start}, {start} + ", 1)
        with self.block(header, Scalar(name, most)) as scope:
            scope.add(*[f"{name} = {written} - {start}"] if written != name else [])
            scope.add(*[f"{name} += 1"] * header.startswith("while"))
            scope.step = "static" not in header
            self.loops.append(scope)
            self.loop_body()
            self.loops.pop()
        self.runs //= most

    def loop_body(self):
        self.statements(self.pick(0, 1, 2))
        self.pick(self.assign, self.accumulate)()

    def test(self):
        return self.condition() if self.chance(0.6) else self.value((), BOOL, 2)

    def branch(self):
        both = Scope([])  # keeps the `else` next to its `if`
        for header in [f"if {self.test()}:"] + ["else:"] * self.chance(0.5):
            with self.block(header, into=both):
                self.statements(self.pick(0, 1))
                self.assign()
        self.here.add(*both.lines)

    def leave(self):
        ways = ["return"] + ["break", "continue"] * 2 * bool(self.loops and self.loops[-1].step)
        self.here.add(f"if {self.test()}:", f"    {self.pick(*ways)}")

    # Memory

    def new_array(self, prefix, size, dtype):
        low, high = (-8, 8) if dtype in EXACT_UP_TO else limits(dtype)
        low, high = self.pick((max(low, -(1 << 62)), min(high, 1 << 62)), (max(low, -9), min(high, 9)))
        return self.array(prefix, size, dtype, low, high, self.spelling.usually(0, 1, 2, 3, 4, 8))

    def spelled(self, number):
        return self.argument("n", number) if self.chance(0.5) else number

    def strided(self, shape):
        """Distinct offsets, and a number that they are all below."""
        order = self.rng.sample(range(len(shape)), len(shape)) if self.spelling.odd() else range(len(shape))[::-1]
        stride, terms = self.spelling.usually(1, 1, 2, 3), [self.spelling.usually(0, 1, 2, 4, 16)]
        for axis in order:
            index = spread(f"tl.arange(0, {shape[axis]})", axis, len(shape))
            index = self.spelling.usually(index, index, f"{index}.to(tl.int64)", f"({shape[axis] - 1} - {index})")
            terms.append(f"{index} * {self.spelled(stride)}")
            stride = stride * shape[axis] + self.spelling.usually(0, 1, 4, 8, 16)
        return f"({' + '.join(map(str, terms))})", stride + terms[0]

    def mask(self, shape):
        if self.chance(0.5):
            return None
        if not shape or self.spelling.odd():
            return self.partner(shape, BOOL, 1).text
        tests = []
        for axis in self.rng.sample(range(len(shape)), self.rng.randint(1, len(shape))):
            bound = self.rng.randint(0, shape[axis]) // (unit := self.pick(1, 1, 4, 16)) * unit
            index = spread(f"tl.arange(0, {shape[axis]})", axis, len(shape))
            moved = f" - {self.here.scalars[-1].text} * {unit}" * self.chance(0.3)
            tests.append(f"({index} {self.usually('<', '<=', '>=', '>')} {self.spelled(bound)}{moved})")
        return " & ".join(tests)

    def pointers(self, prefix, shape, dtype, scalars):
        """Into a new array, with a part for each value of the scalars. The innermost loop may carry them."""
        offsets, size = self.strided(shape)
        size, terms = size + -size % self.spelling.usually(16, 1, 2, 8), {}
        for scalar in scalars:
            terms[scalar.text] = self.spelled(size)
            size *= scalar.most + 1
        array, index = self.new_array(prefix, size, dtype), self.here.index
        if prefix == "In" and index and scalars == [index] and self.chance(0.5):
            name = self.let("at", f"{array} + {offsets}", self.scopes[-2])
            self.here.last_lines.append(f"{name} += {terms[index.text]}")
            return name
        return " + ".join([array, *(f"{name} * {step}" for name, step in terms.items()), offsets])

    def window(self, shape, dtype):
        """The pointers and the mask of a tile that may hang over the edges of an array, or wrap round them."""
        terms, tests, stride = [], [], 1
        for axis in reversed(range(len(shape))):
            size, scalar = shape[axis], self.pick(*self.here.scalars)
            extent = self.pick(size, 2 * size, 16, 48, self.rng.randint(1, 3 * size))
            origin = self.usually(scalar.text, f"({scalar.text} - {self.spelled(self.pick(0, 1, 2))})")
            origin += f" * {self.usually(size, 1, 4, 16)}"
            index = f"{origin} + tl.arange(0, {size})"
            index = f"tl.max_contiguous({index}, {size & -size})" if self.chance(0.2) else index
            index = spread(self.let("k", index), axis, len(shape))
            bound, form = self.spelled(extent), self.pick("masked", "masked", "wrapped", "wrapped", "divided")
            if form == "masked":
                tests.append(f"(({index} >= 0) & ({index} < {bound}))")
            else:  # a negative index stays so, and the array has room for that
                index = f"{index} // {self.pick(2, 4, 16)} % {bound}" if form == "divided" else f"{index} % {bound}"
                index, extent = f"({index} + {bound})", 2 * extent
            terms.append(f"{index} * {self.spelled(stride)}")
            stride *= extent
        return " + ".join([self.new_array("In", stride, dtype), *terms]), " & ".join(tests)

    def load(self, shape, dtype, depth):
        scalars = self.pick([], self.here.scalars[-1:], self.here.scalars[-1:], self.here.scalars[:1])
        mask = self.mask(shape) if depth >= 0 and self.chance(0.8) else None
        region = self.pick(*self.regions) if self.regions and self.chance(0.4) else None
        if region or self.chance(0.3):
            size = region.size if region else self.pick(7, 64, 100, 1024, 4096)
            dtype, index = region.dtype if region else dtype, self.index(shape, depth + 1)
            base = f"{region.array} + me * {size}" if region else self.new_array("In", size, dtype)
            index, bound = (
                index.text + ".to(tl.int32)" * (index.dtype.bytes < 4 or index.dtype == U32),
                self.spelled(size),
            )
            offsets, mask = self.pick(
                (index, f"({index} >= 0) & ({index} < {bound})"),
                (f"({index} & 65535) % {bound}", mask),
                (f"{index} % {bound}", f"{index} >= 0"),
                (f"tl.minimum(tl.maximum({index}, 0), {bound} - 1)", mask),
            )
            pointers = f"{base} + ({offsets})"
        elif shape and self.chance(0.3):
            pointers, mask = self.window(shape, dtype)
        else:
            pointers = self.pointers("In", shape, dtype, scalars)
            if self.spelling.odd(0.4):
                other = self.pointers("In", shape, dtype, [])
                by_element = f"tl.where({self.partner(shape, BOOL, 1)}, {pointers}, {other})"
                pointers = self.pick(by_element, f"({pointers} if {self.condition()} else {other})")
        other = f", {self.pick(0.0, 1.0) if dtype in EXACT_UP_TO else self.pick(0, 1)}" * self.chance(0.7)
        text = f"tl.load({pointers}, {mask}{other})" if mask else f"tl.load({pointers})"
        return self.named(Value(text, shape, dtype, 8 * (dtype in EXACT_UP_TO)))

    def store_apart(self, value, mask=None):
        """Each trip of a loop writes to a place of its own, or to the same as the others."""
        scalars = [self.here.scalars[0], *(loop.index for loop in self.loops if self.chance(0.7))]
        self.here.add(f"tl.store({self.pointers('Out', value.shape, value.dtype, scalars)}, {value}, {mask})")

    def store(self):
        value = self.any_value()
        self.store_apart(value, self.mask(value.shape))

    def own_pointers(self, shape):
        """Into a region that the program may also read. Trips whose writes overlap in part need a barrier."""
        offsets, size = self.strided(shape)
        if not (regions := [region for region in self.regions if region.size >= size]) or self.chance(0.2):
            size, dtype = size + self.pick(0, 16, size), self.dtype()
            regions = [Region(self.new_array("Own", size * self.programs, dtype), dtype, size)]
            self.regions += regions
        for loop in self.loops:
            loop.lines[:0] = ["tl.debug_barrier()"] * (loop.lines[:1] != ["tl.debug_barrier()"])
        region = self.pick(*regions)
        return f"{region.array} + me * {region.size} + {offsets}", region.dtype

    def store_in_region(self):
        shape = self.shape()
        pointers, dtype = self.own_pointers(shape)
        value = self.fit(self.value(shape, dtype, self.depth), 8)
        self.here.add(f"tl.store({pointers}, {value}, {self.mask(shape)})")

    def store_in_place(self):
        """Reads through one argument, and writes the same places through another that is the same array."""
        shape, dtype = self.shape(), self.dtype()
        read = self.pointers("Own", shape, dtype, self.here.scalars[:1])
        array, mask = read.partition(" ")[0], self.mask(shape)
        mask = mask and self.let("mask", mask)
        old = self.named(Value(f"tl.load({read}, {mask})", shape, dtype, 8 * (dtype in EXACT_UP_TO)))
        written = read.replace(array, self.argument("Same", array), 1)
        self.here.add(f"tl.store({written}, {self.fit(self.value(shape, dtype, self.depth), 8)}, {mask})")
        wider, axis = self.with_another_axis(shape, [1, *self.extents])
        self.store_apart(old._replace(text=f"tl.broadcast_to(tl.expand_dims({old}, {axis}), {wider})", shape=wider))

    def update(self):
        shape, order = self.shape(), self.pick("relaxed", "relaxed", "acq_rel")
        pointers, dtype = self.own_pointers(shape) if self.chance(0.5) else (None, self.dtype())
        is_float = dtype in EXACT_UP_TO
        names = ["max", "min"] * (not is_float or dtype.bytes > 1) + ["and", "or", "xor"] * (not is_float)
        names += ["add"] * 3 * (dtype != BOOL and (not is_float or (dtype.bytes >= 4 and not pointers)))
        if not (names := names + ["xchg"] * bool(pointers)):
            return self.store()
        value = self.fit(self.value(shape, dtype, self.depth), 8)
        rest = f"{value}, {(mask := self.mask(shape))}, sem='{order}')"
        if pointers:
            text = f"tl.atomic_{self.pick(*names)}({pointers}, {rest}"
            text = f"tl.where({mask}, {text}, {value})" if mask else text
            return self.named(Value(text, shape, dtype, 8 * is_float), "old")
        size = self.pick(1, 3, 64, 500)
        offsets = f"({self.index(shape, 1)}.to(tl.int32) & 65535) % {size}"
        self.here.add(f"tl.atomic_{self.pick(*names)}({self.new_array('Common', size, dtype)} + {offsets}, {rest}")
