"""Loops of dots whose trips differ: loads, effects and the steps of an index under branches and in inner loops.

There are more trips than a ring has slots, so that a wait in the wrong place hangs.
"""

from .source import F16, F32, I32, Scalar, Source

TILES, DEPTH = 12, 64  # in each matrix, and along K
PROGRAMS = 2


class Trips(Source):
    def write(self):
        self.m, warps = self.pick((64, 4), (128, 8), (128, 8))
        self.matrix = self.array("In", TILES * self.m * DEPTH, F16, -1, 1)
        self.here.add("me, place, scale = tl.program_id(0), 0, 1.0")
        self.here.add(
            f"acc, side = tl.zeros(({self.m}, {DEPTH}), tl.float32), tl.zeros(({self.m}, {DEPTH}), tl.float32)"
        )
        self.here.add(f"q = tl.load({self.matrix} + {self.offsets(self.m)})")
        self.here.scalars.append(Scalar("me", PROGRAMS - 1))
        with self.loop(self.pick(self.argument("trips", 9), "9", "me * 6 + 3"), 8) as trip:
            if self.chance(0.7):
                self.here.add(f"scale = tl.load({self.array('Scales', TILES, F32, 1, 3)} + {trip.index.text})")
            self.statements(2, may_jump=True)
            self.pick(self.product, self.attention)()
            self.statements(2, may_jump=True)
        out = self.array("Out", PROGRAMS * self.m * DEPTH, F32, 0, 0)
        self.here.add(f"tl.store({out} + me * {self.m * DEPTH} + {self.offsets(self.m)}, acc + side + place)")
        return self.module(f"({PROGRAMS},)", num_warps=warps, num_stages=self.pick(2, 3))

    def loop(self, trips, last):
        index = Scalar(self.name("i"), last)
        return self.block(f"for {index.text} in range({trips}):", index)

    @staticmethod
    def offsets(rows):
        return f"tl.arange(0, {rows})[:, None] * {DEPTH} + tl.arange(0, {DEPTH})"

    def tile(self, rows):
        trip, place = self.here.scalars[-1], Scalar(f"place % {TILES}", TILES - 1)
        number = self.pick(trip.text, trip.text, place.text, self.loaded(0, TILES - 1, self.pick(trip, place)))
        form = self.pick("pointers", "descriptor", "descriptor", "gather")
        if form == "descriptor":
            fields = f"{self.matrix}, [{TILES * self.m}, {DEPTH}], [{DEPTH}, 1], [{rows}, {DEPTH}]"
            view = self.let("view", f"tl.make_tensor_descriptor({fields})", self.scopes[0])
            return self.let("x", f"{view}.load([{number} * {rows}, 0])")
        offsets = self.offsets(rows) + f" + tl.arange(0, {rows})[:, None] % 3 * -{DEPTH}" * (form == "gather")
        return self.let("x", f"tl.load({self.matrix} + {number} * {rows * DEPTH} + {offsets})")

    def multiply(self, make_operands, make_sum):
        """Always, or under a branch that the loads are inside or before."""
        form = self.pick("always", "always", "inside", "before")
        operands = make_operands() if form != "inside" else None
        if form == "always":
            return self.here.add(make_sum(*operands))
        with self.block(f"if {self.condition()}:"):
            operands = operands or make_operands()
            self.here.add(make_sum(*operands))
        if self.chance(0.3):
            with self.block("else:"):
                self.add_tile()

    def product(self):
        self.multiply(lambda: (self.tile(self.m), self.tile(DEPTH)), "acc = tl.dot({}, {}, acc)".format)

    def attention(self):
        def make_sum(k, v):
            scores = self.let("scores", f"tl.dot(q, {k}.T)")
            return f"acc = tl.dot((tl.exp2({scores} - tl.max({scores}, 1)[:, None]) > 0.75).to(tl.float16), {v}, acc)"

        self.multiply(lambda: (self.tile(DEPTH), self.tile(DEPTH)), make_sum)

    def add_tile(self):
        self.here.add(f"side += {self.tile(self.m)}.to(tl.float32) * scale")

    def statements(self, depth, may_jump, least=0):
        for _ in range(self.rng.randint(least, 2)):
            form = self.pick("step", "tile", "count", *["if", "for"] * 2 * (depth > 0), *["jump"] * may_jump)
            if form == "step":
                self.here.add("place += 1")
            elif form == "tile":
                self.add_tile()
            elif form == "count":
                order = self.pick(None, "'relaxed'")
                self.here.add("place += 1", f"tl.atomic_add({self.array('Count', 1, I32, 0, 0)}, 1, sem={order})")
            elif form == "jump":
                self.here.add(f"if {self.condition()}:", f"    {self.pick('continue', 'continue', 'break')}")
            elif form == "if":
                with self.block(f"if {self.condition()}:"):
                    self.statements(depth - 1, may_jump, 1)
            else:
                with self.loop(self.argument("trips", 5), 4):
                    self.pick(self.add_tile, self.add_tile, lambda: self.statements(0, False, 1))()
