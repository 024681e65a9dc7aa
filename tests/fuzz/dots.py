"""Loops, branches and dots.

Operands hold whole numbers from -3 to 3. All that goes round a loop is a sum of their products or is made small again,
so nothing is rounded but by a store. Programs write to regions of their own, except by atomics that commute.
"""

import itertools
import math
import random

from .accesses import Access, Origin, new_matrix, origin_at
from .source import (
    BF16,
    BOOL,
    F8E4,
    F8E5,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    Dice,
    Scalar,
    Scope,
    Source,
    Tile,
    TooLarge,
    padded_size,
)

MOST_OPERAND_BYTES = 128 << 10  # so that one stage of everything fits in shared memory
MOST_SUMS_PER_THREAD = 192
MOST_WORK = 1 << 27  # multiplications in a launch
LOOP_OPTIONS = ["num_stages=1", "num_stages=4", "loop_unroll_factor=2", "flatten=True", "warp_specialize=True"]
CROWDED_GRIDS = [(560,), (137, 4), (3, 19, 10), (1, 540)]  # more programs than a GPU holds at once


class RaisedAccess(Access):
    """Through pointers that have further axes of extent 1."""

    def load(self):
        pointers, mask, shape = self._raised(is_load=True)
        text = f"tl.load({pointers}, {mask})"
        if self.flipped and self.source.chance(0.5):
            return f"{text}.permute({tuple(reversed(range(len(shape))))}).reshape({self.shape[::-1]})"
        return f"{text}.reshape({self.shape})" + ".T" * self.flipped

    def store(self, value):
        pointers, mask, shape = self._raised(is_load=False)
        value = f"({value}){'.T' * self.flipped}.reshape({shape}).to({self.matrix.dtype.text})"
        self.scope.add(f"tl.store({pointers}, {value}, {mask})")

    def _raised(self, is_load):
        pointers, mask = self._pointers(False, is_load)
        rows, cols = self.shape
        shape = self.source.pick((1, rows, cols), (rows, 1, cols), (rows, cols, 1), (1, rows, 1, cols))
        mask = f"tl.broadcast_to({mask}, {self.shape}).reshape({shape})" if mask else None
        return f"{pointers}.reshape({shape})", mask, shape


class Dots(Source):
    fitted_warps = 0  # that the schedule is counted on to take

    def __init__(self, seed):
        super().__init__(seed)
        self.flow = Dice(random.Random(f"jumps {seed}"), 0, 0.1, 0.2, 0.4)  # so that plain kernels too get jumps
        self.dtype = self.pick(F16, F16, F16, F16, BF16, BF16, F8E4, F8E5, I8, F32, F64 if self.odd() else F32)
        self.wide = {I8: I32, F64: F64}.get(self.dtype, F32)
        self.grid = self.pick((1,), (3,), (5,), (9,), (2, 2), (1, 3), (3, 3), (2, 1, 2), (2, 2, 2))
        self.num_warps = self.pick(1, 2, 16) if self.odd(0.7) else self.pick(4, 8)
        self.m = self.pick(16, 32) if self.odd(0.5) or self.dtype == F64 else self.pick(64, 64, 128, 128, 256)
        self.n, self.k = self.pick(16, 32, 64, 64, 128, 256), self.pick(16, 32, 64, 64, 128)
        self.attends = self.chance(0.25)
        if self.attends and self.dtype != F64 and self.chance(0.6):
            self.num_warps, self.m = 8, 128  # two warpgroups, each with rows of its own
        if self.chance(0.03):
            self.grid, self.m, self.n, self.k = self.pick(*CROWDED_GRIDS), 64, self.pick(16, 32), 16
        if self.dtype.bytes == 1:
            self.n, self.k = max(self.n, 32), max(self.k, 32)
        self.is_ragged = self.chance(0.35)
        self.m, self.n, self.k = map(self.extent, (self.m, self.n, self.k))
        self.sums, self.carried, self.vectors, self.inputs, self.outputs = [], [], [], [], []
        self.operand_bytes = self.work = self.dots = 0
        self.runs = math.prod(self.grid)  # at most, of the statement being written

    def extent(self, power):
        """In some kernels, one that is only padded to this power of two."""
        if not self.is_ragged or power < 8 or self.chance(0.3):
            return power
        return self.pick(power * 3 // 4, power * 3 // 4, power * 5 // 8, power - self.rng.randrange(power // 2))

    def write(self):
        self.identify_program()
        shapes = [(self.m, self.n)] + [self.shape() for _ in range(self.usually(0, 1, 1, 2))]
        self.sums = [Tile(self.let("acc", self.zeros(shape)), shape, self.wide) for shape in shapes]
        if self.odd():
            self.leave_early()
        self.pick(self.dot_loop, self.dot_loop, self.tile_loop)()
        while self.odd(1.3):
            self.pick(self.dot_loop, self.dot_loop, self.tile_loop, self.leave_early, self.branch, self.step)()
        for tile in self.sums + self.carried:
            self.store_last(tile)
        for name, size in self.vectors:
            out = self.array("Out", (self.me.most + 1) * size, self.wide, -2, 2)
            self.here.add(f"tl.store({out} + me * {size} + tl.arange(0, {size}), {name})")
        return self.finish(num_stages=self.pick(1, 2, 2, 3, 3, 3, 4, 5))

    def finish(self, **options):
        sums = sum(padded_size(tile.shape) for tile in self.sums) / (32 * max(self.num_warps, self.fitted_warps))
        if self.operand_bytes > MOST_OPERAND_BYTES or sums > MOST_SUMS_PER_THREAD or self.work > MOST_WORK:
            raise TooLarge
        return self.module(self.grid, num_warps=self.num_warps, **options)

    def identify_program(self):
        self.ids = [Scalar(self.let("pid", f"tl.program_id({axis})"), n - 1) for axis, n in enumerate(self.grid)]
        text = self.ids[-1].text
        for axis in reversed(range(len(self.grid) - 1)):
            text = f"({text}) * tl.num_programs({axis}) + {self.ids[axis].text}"
        self.here.add(f"me = {text}")
        self.me = Scalar("me", math.prod(self.grid) - 1)
        self.here.scalars += [self.me, *self.ids]
        if self.chance(0.5) or self.me.most > 16:
            self.derive_scalar(self.me)

    def derive_scalar(self, of):
        divisor = self.argument("divisor", 3)
        text = self.pick(f"{of.text} % {divisor}", f"{of.text} // 2 % 3", f"min({of.text}, 2)", None)
        self.here.scalars.append(Scalar(self.let("s", text or self.loaded(0, 2, of)), 2))

    def hidden_scalar(self):
        """One that a producer cannot work out for itself, or only by following the loops."""
        form = self.pick("reduced", "counted", "stored", "carried")
        if form == "reduced":
            text = f"tl.max({self.pick(*self.wide_tiles()).text}).to(tl.int32) & 255"
        elif form == "carried":
            text = self.let("state", "me", self.scopes[0])
            self.here.add(f"{text} = ({text} * 5 + 1) % 7")
        else:
            counter = f"{self.array('Counter', self.me.most + 1, I32, 0, 2)} + me"
            text = f"tl.atomic_add({counter}, 1, sem='relaxed')"
            if form == "stored":
                self.here.add(f"tl.store({counter}, tl.load({counter}) + 1)")
                text = f"tl.load({counter})"
        self.here.scalars.append(Scalar(self.let("s", f"({text}) % 3"), 2))

    def shape(self):
        return self.usually((self.m, self.pick(self.n, self.k)), (self.n, self.m), (self.k, self.n), (self.n, self.k))

    def zeros(self, shape):
        return f"tl.full({shape}, {self.usually(0, 0, 1)}, {self.wide.text})"

    def small(self, text):
        """From -2 to 2, in the type of sums."""
        forms = [f"(({text}).to(tl.int32) % 3).to({self.wide.text})", f"tl.minimum(tl.maximum({text}, -2), 2)"]
        return self.pick(*forms, f"((({text}).to(tl.int32) & 3) - 1).to({self.wide.text})")

    # Control

    def trips(self, most):
        by = self.pick(self.me, self.here.scalars[-1])
        form = self.pick("argument", "argument", "loaded", "computed", "constant")
        count = self.usually(most, 0, 1, 2)
        if form == "loaded":
            return self.loaded(-1 if self.odd() else 0, most, by)
        if form == "computed":
            return self.pick(f"({by.text} + {count}) % {most + 1}", f"min({by.text} + 1, {most})")
        return self.argument("trips", count) if form == "argument" else str(count)

    def loop(self, most, body):
        name, trips, unit = self.name("i"), self.trips(most), self.pick(1, 1, 1, 16)
        options = self.usually("", *(f", {option}" for option in LOOP_OPTIONS))
        end = trips if unit == 1 else f"({trips}) * {unit} - {self.pick(0, 5)}"
        index, form = Scalar(name, (most - 1) * unit, unit), self.usually("up", "late", "down", "while", "leaps")
        header = {
            "up": f"for {name} in tl.range(0, {end}, {unit}{options}):",
            "late": f"for {name} in tl.range(me % 3 * {unit}, {end}, {unit}{options}):",
            "down": f"for {name} in tl.range(({trips} - 1) * {unit}, -1, -{unit}{options}):",
            "while": self.pick(f"while {name} < {end}:", f"while {name} <= {end} - 1:"),
            "leaps": f"while {name} < {end}:",
        }[form]
        step = (
            self.pick(unit, self.argument("step", unit)) if form == "while" else f"{unit} * (1 + {name} // {unit} % 2)"
        )
        is_while = form in ("while", "leaps")
        self.here.add(*[f"{name} = 0"] * is_while)
        self.runs *= most
        with self.block(header, index, unit * (form in ("up", "while"))) as scope:
            scope.last_lines += [f"{name} += {step}"] * is_while
            if self.odd(0.5):
                self.derive_scalar(index)
            if self.odd(0.3):
                self.hidden_scalar()
            body()
            self.add_jumps(scope)
        self.runs //= most
        if is_while and self.sums and self.chance(0.3):
            self.here.add(f"{self.sums[0].text} += ({name} % 3).to({self.wide.text})")

    def add_jumps(self, scope):
        """Lets a finished loop's body leave, at its start, at its end or between two statements."""
        while self.flow.odd():
            known = Scope(self.scopes[-2].scalars + [scope.index])
            test, jump = self.condition(known), self.pick("break", "break", "continue", "continue", "return")
            steps = [line for line in scope.last_lines if not line.startswith("late")] * (jump == "continue")
            places = [i for i, line in enumerate(scope.lines) if not line.startswith((" ", "else"))]
            at = self.pick(0, len(scope.lines), self.pick(0, *places))
            test = f"me % 3 == 1 and {test}" if jump == "return" else test
            scope.lines[at:at] = [*known.lines, f"if {test}:", *(f"    {line}" for line in [*steps, jump])]

    def dot_loop(self):
        def body():
            steps = [self.attend if self.chance(0.9 if self.attends else 0.1) else self.accumulate]
            steps += [self.step for _ in range(3) if self.odd()]
            self.rng.shuffle(steps)
            for step in steps:
                step()

        self.loop(self.pick(2, 3, 4, 7) if self.runs < 32 else 3, body)

    def tile_loop(self):
        """As a persistent kernel has: start a sum, run a loop of dots, and store."""

        def body():
            if not self.odd():
                self.here.add(f"{self.sums[0].text} = {self.zeros(self.sums[0].shape)}")
            for step in [self.step] * self.odd() + [self.dot_loop] * (1 + self.odd(0.5)) + [self.step] * self.odd():
                step()
            self.store(self.sums[0])

        if len(self.grid) > 1 or self.runs > 9 or self.chance(0.4):
            return self.loop(self.pick(2, 3), body)
        name, tiles = self.name("tile"), self.rng.randint(1, 3 * self.grid[0])
        option = self.pick("", ", flatten=True", ", warp_specialize=True")
        header = f"for {name} in tl.range(pid1, {self.argument('tiles', tiles)}, tl.num_programs(0){option}):"
        self.runs *= 3
        with self.block(header, Scalar(name, tiles - 1)):
            body()
        self.runs //= 3

    def branch(self):
        both = Scope([])  # keeps the `else` next to its `if`
        for header in [f"if {self.condition()}:"] + ["else:"] * self.chance(0.4):
            with self.block(header, into=both):
                self.pick(self.accumulate, self.step, self.dot_loop if len(self.scopes) < 4 else self.step)()
        self.here.add(*both.lines)

    def leave_early(self):
        self.here.add(f"if me % 3 == 1 and {self.condition()}:", "    return")

    def step(self):
        steps = [self.rescale, self.mix, self.mix, self.exchange, self.store, self.store, self.update, self.add_loaded]
        steps += [self.add_vector, self.copy_aside, self.rearrange] * 3 + [self.hidden_scalar]
        steps += [self.accumulate] * 4 * (self.dots < 3) + [self.attend] * (self.dots < 2)
        steps += [self.branch] * 3 * (len(self.scopes) < 4) + [lambda: self.here.add("tl.debug_barrier()")] * self.odd()
        self.pick(*steps)()

    # Dots

    def dot(self, shape, start=None, a=None):
        depth = a.shape[1] if a else self.usually(self.k, self.n, max(self.m, 32))
        dtype = a.dtype if a else self.operand_type(depth)
        a = a or self.operand((shape[0], depth), dtype, 1)
        b = self.operand((depth, shape[1]), dtype, 0)
        self.dots += 1
        self.work += self.runs * math.prod(shape) * depth
        operand_bytes = sum(padded_size((extent, depth)) for extent in shape) * dtype.bytes
        self.operand_bytes += operand_bytes
        extra = [start] * (start is not None) + [f"out_dtype={self.wide.text}"] * (self.wide != F32)
        if dtype == F32 and math.prod(shape) * depth <= 1 << 16 and self.odd():
            extra.append(f"input_precision='{self.pick('ieee', 'tf32x3')}'")
            self.operand_bytes += operand_bytes
        if self.chance(0.05):
            extra[: start is not None] = [f"({start})[None]"] * (start is not None)
            return f"tl.dot({', '.join([f'{a.text}[None]', f'{b.text}[None]', *extra])}).reshape({shape})"
        return f"tl.dot({', '.join([a.text, b.text, *extra])})"

    def operand_type(self, depth):
        others = [F16, BF16, F32] + [F8E4] * (depth >= 32)
        return self.pick(*others) if self.wide == F32 and self.odd(0.3) else self.dtype

    def product(self, shape):
        tile = Tile(self.let("d", self.dot(shape)), shape, self.wide)
        self.here.products.append(tile)
        return tile

    def accumulate(self):
        acc = self.usually(self.sums[0], *self.sums)
        form = self.usually(self.pick("into", "add"), "subtract", "rescaled", "replace", "transposed", "other")
        if self.chance(0.2):
            scales = self.array("In", self.here.scalars[-1].most + 1, self.wide, -1, 1)
            scale = self.let("scale", f"tl.load({scales} + {self.here.scalars[-1].text})")
            self.here.add(f"{acc.text} += {self.product(acc.shape).text} * {scale}")
        elif form in ("into", "rescaled", "other"):
            start = {"into": acc.text, "rescaled": f"{acc.text} * {self.signs(acc)}", "other": self.alike(acc).text}
            self.here.add(f"{acc.text} = {self.dot(acc.shape, start[form])}")
        elif form == "transposed" and min(acc.shape) >= 16:
            self.here.add(f"{acc.text} += {self.product(acc.shape[::-1]).text}.T")
        elif self.odd(0.5):
            self.here.add(f"{acc.text} += {self.product(acc.shape).text} * {self.load_vector(acc.shape, 1)}")
        else:
            operator = {"subtract": "-=", "replace": "="}.get(form, "+=")
            self.here.add(f"{acc.text} {operator} {self.product(acc.shape).text}")

    def attend(self):
        """The shape of an online softmax."""
        acc = self.pick(*self.sums)
        rows, width = acc.shape[0], self.pick(self.k, self.n)
        top, total = self.vector(rows), self.vector(rows)
        scores = self.product((rows, width)).text
        if self.chance(0.3):
            visible = f"tl.arange(0, {rows})[:, None] >= {self.here.scalars[-1].text} + tl.arange(0, {width})[None, :]"
            scores = self.let("x", f"tl.where({visible}, {scores}, -99)")
        new_top = self.let("x", f"tl.maximum({top}, tl.max({scores}, 1))")
        p = self.let("x", f"tl.maximum({scores} - {new_top}[:, None] + 3, 0)")
        sign = self.let("x", f"tl.where({new_top} > {top}, -1, 1).to({self.wide.text})")
        dot = self.dot(
            acc.shape, f"{acc.text} * {sign}[:, None]", Tile(f"{p}.to({self.dtype.text})", (rows, width), self.dtype)
        )
        self.here.add(f"{total} = {total} * {sign} + tl.sum({p}, 1)", f"{acc.text} = {dot}", f"{top} = {new_top}")

    def vector(self, size):
        self.vectors.append((self.let("row", self.zeros((size,)), self.scopes[0]), size))
        return self.vectors[-1][0]

    def operand(self, shape, dtype, depth_axis):
        form = self.usually(
            "load", "again", "again", "outside", "outside", "computed", "chained", "sum", "carried", "either", "packed"
        )
        known = [tile for scope in self.scopes for tile in scope.operands if tile.dtype == dtype]
        if form == "again" and (text := self.find(known, shape)):
            return Tile(text, shape, dtype)
        if form == "outside":
            return self.load(shape, dtype, depth_axis, self.pick(*self.scopes[:-1] or self.scopes))
        if form == "sum" and (text := self.find(self.wide_tiles(), shape)):
            return Tile(self.let("x", f"{self.small(text)}.to({dtype.text})"), shape, dtype)
        if form == "packed":
            word = self.load(shape, self.pick(I8, I32), depth_axis, self.here)
            self.operand_bytes += padded_size(shape) * word.dtype.bytes
            return Tile(self.let("x", f"({word.text} >> 1 & 3).to({self.wide.text}).to({dtype.text})"), shape, dtype)
        if form == "chained" and self.dots < 2:
            self.dots += 1
            return Tile(self.let("x", f"{self.small(self.product(shape).text)}.to({dtype.text})"), shape, dtype)
        if self.is_ragged and self.odd(0.5):
            start = self.pick(0, 16, 32, 5)
            longer = tuple(n + self.pick(start, 32) * (axis == depth_axis) for axis, n in enumerate(shape))
            self.operand_bytes += padded_size(longer) * dtype.bytes
            part = f"[{':, ' * depth_axis}{start}:{start + shape[depth_axis]}]"
            return Tile(self.let("x", self.load(longer, dtype, depth_axis, self.here).text + part), shape, dtype)
        tile = self.load(shape, dtype, depth_axis, self.here)
        if form == "computed":
            term = self.pick("1", self.load_vector(shape, 1))
            return tile._replace(text=self.let("x", f"({term} - {tile.text}.to({self.wide.text})).to({dtype.text})"))
        if form == "carried":
            late = self.let("late", f"tl.full({shape}, 1, {self.wide.text}).to({dtype.text})", self.scopes[0])
            self.carried.append(tile._replace(text=late))
            self.here.last_lines.insert(0, f"{late} = {tile.text}")
            return self.carried[-1]
        if form == "either":
            name = self.let("x", tile.text)
            with self.block(f"if {self.condition()}:") as scope:
                scope.add(f"{name} = {self.load(shape, dtype, depth_axis, scope).text}")
            return tile._replace(text=name)
        return tile

    def wide_tiles(self):
        return self.sums + [tile for scope in self.scopes for tile in scope.products]

    def find(self, tiles, shape):
        found = [t.text for t in tiles if t.shape == shape] + [f"{t.text}.T" for t in tiles if t.shape[::-1] == shape]
        return self.pick(*found) if found else None

    # Other uses of their results

    def alike(self, acc):
        return self.pick(*(tile for tile in self.sums if tile.shape == acc.shape))

    def signs(self, acc):
        rows = f"tl.where(tl.max({acc.text}, 1).to(tl.int32) % 2 == 0, 1, -1)[:, None]"
        return self.pick("-1", self.argument("sign", -1), rows)

    def rescale(self):
        acc = self.pick(*self.sums)
        self.here.add(f"{acc.text} *= {self.signs(acc)}")

    def exchange(self):
        first = self.pick(*self.sums)
        second = self.alike(first)
        self.here.add(
            self.pick(f"{first.text}, {second.text} = {second.text}, {first.text}", f"{first.text} = {second.text}")
        )

    def rearrange(self):
        acc, axis = self.pick(*self.sums), self.pick(0, 1, 1)
        x, length = acc.text, acc.shape[axis]
        cut = self.pick(length // 2, 8, self.rng.randrange(1, length)) % length or 1
        head, tail = (f"{x}[{':, ' * axis}{part}]" for part in (f":{cut}", f"{cut}:"))
        forms = [f"tl.roll({x}, {cut}, {axis})", f"tl.cat(-{tail}, {head}, dim={axis})"]
        forms += [f"tl.cat({head}, -{tail}, dim={axis})", f"{x}.T.reshape({acc.shape})"]
        forms += [f"{x} + {self.small(f'{x}[{cut % acc.shape[0]}]')}"]
        self.operand_bytes += padded_size(acc.shape) * self.wide.bytes
        self.here.add(f"{x} = {self.pick(*forms)}")

    def mix(self):
        """Adds to a sum something made from any tile in scope."""
        acc, operands = self.pick(*self.sums), [tile for scope in self.scopes for tile in scope.operands]
        tile = self.pick(*self.wide_tiles(), *operands, *self.carried)
        x, reduce = f"{tile.text}.to({self.wide.text})", self.pick("tl.sum", "tl.max", "tl.min")
        forms = [f"{reduce}({x})"]
        for own, theirs in itertools.product((0, 1), repeat=2):
            if acc.shape[own] == tile.shape[theirs]:
                forms.append(f"tl.expand_dims({reduce}({x}, {1 - theirs}), {1 - own})")
        if whole := self.find([tile._replace(text=x)], acc.shape):
            forms += [whole, f"tl.cumsum({whole}, {self.pick(0, 1)})"]
        self.here.add(f"{acc.text} += {self.small(self.pick(*forms))}")

    # Memory

    def access(self, shape, dtype, moving_axis, scope, pool, batch, prefix):
        flipped = self.chance(0.5 if prefix == "In" else self.oddness / 2)
        moves = [axis == moving_axis or self.odd(0.3) for axis in (0, 1)]
        origins = [origin_at(self, scope, size, moving, prefix == "In") for size, moving in zip(shape, moves)]
        if flipped:
            shape, origins = shape[::-1], origins[::-1]
        fitting = [m for m in pool if m.dtype == dtype and (not m.batch or m.batch in scope.scalars)]
        if not fitting or not self.chance(0.3 if prefix == "In" else 0.7):
            if prefix != "In" and self.me.most > 16:
                origins = [origin if origin.most <= 64 else Origin("0", 0) for origin in origins]
            fitting = [new_matrix(self, dtype, origins, shape, batch, prefix)]
            pool += fitting
        kind = RaisedAccess if self.chance(0.1) else Access
        return kind(self, scope, self.pick(*fitting), origins, shape, flipped)

    def own_access(self, shape, dtype, scope, is_small):
        """To this program's part of an array that the kernel may both read and write."""
        pool = [matrix for matrix in self.outputs if matrix.pointer.startswith("Small") == is_small]
        access = self.access(shape, dtype, self.pick(0, 1), scope, pool, self.me, "Small" if is_small else "Own")
        self.outputs += [access.matrix] * (access.matrix not in self.outputs)
        return access

    def load(self, shape, dtype, depth_axis, scope):
        is_stored = any(matrix.pointer.startswith("Small") and matrix.dtype == dtype for matrix in self.outputs)
        if self.odd(1.5 if is_stored else 0.3):
            access = self.own_access(shape, dtype, scope, True)
        else:
            batch = self.pick(None, None, *(scalar for scalar in scope.scalars if scalar.most < 8))
            access = self.access(shape, dtype, depth_axis, scope, self.inputs, batch, "In")
        scope.operands.append(Tile(self.let("x", access.load(), scope), shape, dtype))
        return scope.operands[-1]

    def load_vector(self, shape, most):
        """A row or a column for a tile of this shape, as scales and biases are."""
        axis = self.pick(0, 1)
        origin, size = origin_at(self, self.here, shape[axis], True, True), shape[axis]
        length = max(origin.most + size - origin.least - self.pick(0, 0, 5, 16), 1)
        index = f"{origin.text} - {origin.least} + tl.arange(0, {size})"
        array = self.array("In", length, self.pick(self.wide, self.dtype), -most, most)
        is_whole = length == origin.most + size - origin.least
        mask = "" if is_whole else f", {index} < {self.argument('length', length)}, 0.0"
        return f"tl.expand_dims(tl.load({array} + {index}{mask}).to({self.wide.text}), {1 - axis})"

    def add_vector(self):
        acc = self.pick(*self.sums)
        self.here.add(f"{acc.text} += {self.load_vector(acc.shape, 2)}")

    def add_loaded(self):
        acc = self.pick(*self.sums)
        if self.chance(0.5):
            loaded = self.small(self.own_access(acc.shape, self.wide, self.here, False).load())
        else:
            loaded = f"{self.load(acc.shape, self.dtype, 0, self.here).text}.to({self.wide.text})"
            self.operand_bytes += padded_size(acc.shape) * self.dtype.bytes
        self.here.add(f"{acc.text} += {loaded}")

    def copy_aside(self):
        """Moves a tile whose shape and type have nothing to do with the dots."""
        rows = self.pick(1, 2, 8, 16, 64, 512)
        shape = self.extent(rows), self.extent(self.pick(*(n for n in (1, 4, 8, 16, 32, 128, 512) if rows * n <= 8192)))
        types = [BOOL, I8, I16, F16, F32, I64]
        x = self.let("x", self.access(shape, self.pick(*types), self.pick(0, 1), self.here, [], None, "In").load())
        self.operand_bytes += padded_size(shape) * 8
        self.own_access(shape, self.pick(*types), self.here, False).store(x)

    def stored_type(self):
        return self.pick(self.wide, F16, BF16) if self.wide == F32 else self.wide

    def store(self, tile=None):
        tile = tile or self.pick(*self.wide_tiles())
        is_loaded = any(matrix.pointer.startswith("Small") for matrix in self.outputs)
        if self.chance(0.7 if is_loaded else self.oddness):
            self.own_access(tile.shape, self.dtype, self.here, True).store(self.small(tile.text))
        else:
            self.own_access(tile.shape, self.stored_type(), self.here, False).store(tile.text)

    def update(self):
        tile, operation = self.pick(*self.wide_tiles()), self.pick("add", "add", "max")
        if self.chance(0.5):
            access = self.own_access(tile.shape, self.wide, self.here, False)
        else:
            access = self.access(tile.shape, self.wide, 0, self.here, [], None, "Common")
        access.update(operation, tile.text)

    def store_last(self, tile):
        """As a tile of one large result, or as the program's own."""
        value = f"{tile.text}.to({self.wide.text})"
        origins, batch = [Origin("0", 0)] * 2, self.me
        if self.chance(0.6):
            for axis, program in enumerate(self.ids[:2]):
                origins[axis] = Origin(f"{program.text} * {tile.shape[axis]}", program.most * tile.shape[axis])
            batch = self.ids[2] if len(self.ids) == 3 else None
        matrix = new_matrix(self, self.stored_type(), origins, tile.shape, batch, "Out")
        Access(self, self.here, matrix, origins, tile.shape, False).store(value)
