"""Programs that wait for each other, signal, or look at their block.

All of a program's spins share one budget, `patience`, so no kernel can hang. One that gives up reads stale data.
"""

from .accesses import Access, Matrix, Origin
from .dots import Dots
from .source import BF16, F16, F32, I32, Scalar, Tile

SPECIAL_REGISTER = "tl.inline_asm_elementwise('mov.u32 $0, %{}.x;', '=r', [], tl.int32, {}, 1)"


class Waits(Dots):
    def __init__(self, seed):
        super().__init__(seed)
        self.oddness, self.spelling.oddness = 0, self.pick(0, 0, 0, 0.1)
        self.dtype, self.wide = self.pick(F16, BF16), F32
        self.num_warps, self.m = self.pick((4, 64), (4, 64), (4, 64), (8, 128), (2, 32))
        self.n = self.k = self.pick(32, 64)
        self.chunks, self.scope_name = self.pick(2, 3, 5), self.pick(None, None, "'gpu'", "'sys'")
        self.options = {"num_stages": self.pick(2, 3, 3, 4)}

    def write(self):
        forms = (
            [self.feed] * 4
            + [self.relay, self.lock, self.finish_last]
            + [self.await_host, self.look_at_block, self.look_at_block, self.admit]
        )
        form = self.pick(*forms, self.await_host)
        is_crowded = form in (self.look_at_block, self.admit)
        self.grid = (self.pick(5, 6, 9) if is_crowded else self.pick(2, 2, 3),)
        # Either persistent blocks loop, or every program is resident whatever its code.
        self.constants["MULTIPROCESSORS"] = 1 if is_crowded else self.grid[0]
        self.programs = str(self.grid[0])
        self.begin()
        form()
        return self.end()

    def begin(self):
        self.here.add("me = tl.program_id(0)", f"acc = tl.zeros(({self.m}, {self.n}), tl.float32)")
        self.me = Scalar("me", self.grid[0] - 1)
        self.here.scalars.append(self.me)
        self.sums = [Tile("acc", (self.m, self.n), F32)]
        self.arguments["patience"], self.count = "new.patience", self.argument("trips", self.chunks)

    def end(self):
        self.tile_of(self.matrix("Out", self.pick(F32, self.dtype), self.m, self.n), self.me).store("acc")
        return self.module(f"({self.programs},)", num_warps=self.num_warps, **self.options)

    # Work

    def matrix(self, prefix, dtype, rows, cols, is_common=False):
        """One for each program, unless it is common."""
        count = "1" if is_common else self.programs
        name = self.launched(prefix, f"new({count} * {rows * cols}, {dtype.name}, -2, 2)")
        texts = tuple(self.argument(kind, n) for kind, n in zip(["rows", "cols", "pitch"], [rows, cols, cols]))
        return Matrix(name, dtype, None, (rows, cols), cols, rows * cols, True, (*texts, str(rows * cols)))

    def tile_of(self, matrix, owner, rows=None):
        """The chunk of the innermost loop, or outside loops the first."""
        index, rows = self.here.index, rows or self.m
        row = Origin("0", index.most * rows, index.text, rows) if index else Origin("0", 0)
        matrix = Matrix(**vars(matrix) | {"batch": owner})
        return Access(self, self.here, matrix, (row, Origin("0", 0)), (rows, matrix.extents[1]), False)

    def each_chunk(self):
        name = self.name("i")
        return self.block(f"for {name} in range({self.count}):", Scalar(name, self.chunks - 1), 1)

    def mailboxes(self):
        return self.matrix("Mail", self.dtype, self.m * self.chunks, self.k)

    def consume(self, matrix, owner):
        x = self.let("x", self.tile_of(matrix, owner).load())
        if self.n == self.k and self.chance(0.15):
            return self.here.add(f"acc += tl.max({x}.to(tl.float32), {self.pick(0, 1)}, keep_dims=True)")
        weights = self.matrix("In", self.dtype, self.k * self.chunks, self.n, is_common=True)
        self.here.add(f"acc = tl.dot({x}, {self.tile_of(weights, None, self.k).load()}, acc)")

    def multiply(self):
        operand = self.matrix("In", self.dtype, self.m * self.chunks, self.k, is_common=True)
        with self.each_chunk():
            self.consume(operand, None)

    def produce(self, mailboxes):
        lanes = f"tl.arange(0, {self.m})[:, None] * 2 + tl.arange(0, {self.k})[None, :]"
        value = f"acc.to(tl.int32) + {lanes}" if self.n == self.k else lanes
        self.tile_of(mailboxes, self.me).store(f"({value} + me + {self.here.scalars[-1].text}) % 3")

    # Flags

    def new_flags(self, count):
        """The array, and how many of its elements make one flag; 0 is a scalar."""
        width = self.pick(0, 0, 0, 1, 1, 4, 32, 256)
        return self.launched("Flags", f"new({count} * {max(width, 1)}, i32, 0, 0)"), width

    @staticmethod
    def flag(flags, index, is_whole=True):
        name, width = flags
        return f"{name} + ({index}) * {max(width, 1)}" + f" + tl.arange(0, {width})" * (is_whole and width > 0)

    def order(self, least):
        return f"sem={self.pick(repr(least), repr(least), repr('acq_rel'), None)}, scope={self.scope_name}"

    def signal(self, flags, index, *kinds):
        self.here.add(f"tl.atomic_{self.pick(*kinds)}({self.flag(flags, index)}, 1, {self.order('release')})")

    def wait(self, flags, index, wanted="1"):
        is_whole = flags[1] > 0 and self.chance(0.8)
        at, order = self.flag(flags, index, is_whole), self.order("acquire")
        volatile, atomic = (
            f"tl.load({at}, volatile=True)",
            f"tl.atomic_{self.pick('add', 'or', 'max')}({at}, 0, {order})",
        )
        look = self.pick(volatile, atomic)
        self.spin(f"tl.min({look})" if is_whole else look, wanted)
        if look == volatile and self.chance(0.4):
            self.here.add(atomic)

    def spin(self, look, wanted, may_count=True):
        form = self.pick("tested", "tested", "carried", "counted" if may_count and not self.here.index else "tested")
        rest = ["    patience -= 1"] + ["    tl.debug_barrier()"] * self.chance(0.2)
        if form == "tested":
            return self.here.add(f"while ({look} < {wanted}) & (patience > 0):", *rest)
        seen = self.let("seen", "0")
        if form == "carried":
            self.here.add(f"while ({seen} < {wanted}) & (patience > 0):", f"    {seen} = {look}", *rest)
        else:
            self.here.add("for _ in range(patience):", f"    if {seen} < {wanted}:", f"        {seen} = {look}")

    def neighbour(self):
        step = self.pick("1", "1", "tl.num_programs(0) - 1")
        return Scalar(self.let("other", f"(me + {step}) % tl.num_programs(0)"), self.me.most)

    # Protocols

    def feed(self):
        """Each program fills its mailbox, and then takes its neighbour's as an operand."""
        mail, other, flags = self.mailboxes(), self.neighbour(), self.new_flags(f"{self.programs} * {self.chunks}")
        is_by_chunk, kinds = self.chance(0.3), ("add", "xchg", "max", "or")
        if is_by_chunk:
            self.spelling.oddness = 0  # gathered rows might be of a chunk that is not there yet
        if self.chance(0.3):
            self.multiply()
        with self.each_chunk() as scope:
            self.produce(mail)
            if is_by_chunk:
                self.signal(flags, f"me * {self.chunks} + {scope.index.text}", *kinds)
        if not is_by_chunk:
            self.signal(flags, "me", *kinds)
            self.wait(flags, other.text)
        with self.each_chunk() as scope:
            if is_by_chunk:
                self.wait(flags, f"{other.text} * {self.chunks} + {scope.index.text}")
            self.consume(mail, other)

    def relay(self):
        """Each program's product is an operand of the next, or of the one before."""
        mail, flags = self.mailboxes(), self.new_flags(self.programs)
        first, step = self.pick(("0", "- 1"), ("tl.num_programs(0) - 1", "+ 1"), ("tl.num_programs(0) - 1", "+ 1"))
        other = Scalar(self.let("other", f"me if me == {first} else me {step}"), self.me.most)
        with self.block(f"if me != {first}:"):
            self.wait(flags, other.text)
        with self.each_chunk():
            self.consume(mail, other)
        with self.each_chunk():
            self.produce(mail)
        self.signal(flags, "me", "add", "xchg")

    def await_host(self):
        """An operand comes from outside the launch, so no write of the kernel's own holds its loads back."""
        operand = self.matrix("In", self.dtype, self.m * self.chunks, self.k, is_common=True)
        flag = self.launched("Flags", f"new.delivered({operand.pointer})")
        self.arguments["patience"] = 1 << 30  # a host thread may take any time, and a GPU need not wait
        look = self.pick(*[f"tl.load({flag}, volatile=True)"] * 3, f"tl.atomic_add({flag}, 0, sem='acquire')")
        self.spin(self.pick(look, look, f"tl.min(tl.load({flag} + tl.arange(0, 1), volatile=True))"), "1", False)
        with self.each_chunk():
            self.consume(operand, None)

    def lock(self):
        self.multiply()
        lock, total = self.array("Lock", 1, I32, 0, 0), self.matrix("Total", F32, self.m, self.n, is_common=True)
        at, free = self.pick((lock, "0"), (f"{lock} + tl.arange(0, 1)", "tl.zeros((1,), tl.int32)"))
        order = self.order("acquire")
        was = self.pick(f"tl.atomic_cas({at}, {free}, {free} + 1, {order})", f"tl.atomic_xchg({at}, 1, {order})")
        self.spin(f"1 - {was}" if at == lock else f"1 - tl.max({was})", "1")
        self.spelling.oddness = 0  # the turns come in any order, so each must load just the elements that it stores
        self.tile_of(total, None).store(f"acc + {self.tile_of(total, None).load()}")
        self.here.add(f"tl.atomic_xchg({at}, 0, {self.order('release')})")

    def finish_last(self):
        """The last program to arrive sums what all have stored."""
        self.multiply()
        parts, total = self.matrix("Parts", F32, self.m, self.n), self.matrix("Total", F32, self.m, self.n, True)
        self.tile_of(parts, self.me).store("acc")
        arrived = self.array("Arrived", 1, I32, 0, 0)
        ticket = self.pick(f"tl.atomic_add({arrived}, 1)", f"tl.max(tl.atomic_add({arrived} + tl.arange(0, 1), 1))")
        with self.block(f"if {ticket} == tl.num_programs(0) - 1:"):
            self.here.scalars = [Scalar("0", 0)]  # any program may be the last, so no mask may depend on which
            owners = [Scalar(str(program), self.me.most) for program in range(self.grid[0])]
            self.tile_of(total, None).store(" + ".join(self.tile_of(parts, owner).load() for owner in owners))

    def look_at_block(self):
        """Inline PTX sees the block that the launch asked for, and the program's own place."""
        if self.chance(0.3):
            self.num_warps, self.m, self.n = 4, 128, 256  # which would rather have more warps
            self.here.add(f"acc = tl.zeros(({self.m}, {self.n}), tl.float32)")
        steps = [self.multiply, self.pick(self.store_register, self.stride_by_threads)]
        for step in self.rng.sample(steps, 2):
            step()

    def store_register(self):
        register = SPECIAL_REGISTER.format(self.pick("ntid", "ntid", "ctaid", "nctaid"), self.chance(0.7))
        value = self.pick(register, register, "tl.extra.cuda.num_threads()")
        self.here.add(f"tl.store({self.array('Out', self.grid[0], I32, 0, 0)} + me, {value})")

    def stride_by_threads(self):
        count = self.pick(300, 512, 1000)
        marks = self.array("Marks", self.grid[0] * count, I32, 0, 0)
        thread, threads = (SPECIAL_REGISTER.format(name, True) for name in ("tid", "ntid"))
        operands = f"[{marks} + me * {count} + j]"
        self.here.add(
            f"for j in range({thread}, {self.argument('count', count)}, {threads}):",
            f"    tl.inline_asm_elementwise('st.global.u32 [$1], 1;', '=r,l', {operands}, tl.int32, False, 1)",
        )

    def admit(self):
        """`sim` reports a block that lets the next kernel start, and then runs another program."""
        self.options["launch_pdl"] = self.chance(0.5)
        if self.chance(0.6):
            self.here.add("tl.extra.cuda.gdc_wait()")
        for step in self.rng.sample([self.multiply, lambda: self.here.add("tl.extra.cuda.gdc_launch_dependents()")], 2):
            step()


class Barriers(Waits):
    """All programs meet, and each multiprocessor has several. They fit there if their code does not waste room."""

    targets = ("sm_80", "sm_100")  # whose shared memory is about that of sm_90

    def write(self):
        each, self.num_warps, self.m, self.n = self.pick(*[(2, 4, 128, 128)] * 3, (2, 8, 128, 64), (3, 4, 64, 128))
        self.k, self.chunks, self.spelling.oddness = 64, self.pick(2, 3), 0
        self.options["launch_cooperative_grid"] = self.chance(0.5)
        self.constants["MULTIPROCESSORS"] = self.pick(1, 1, 2)
        self.grid, self.programs = (each,), self.outside("programs", f"{each} * new.multiprocessors()")
        self.begin()
        mail, flags = self.mailboxes(), self.new_flags(1)
        is_fed = self.chance(0.4)
        if is_fed:
            with self.each_chunk():
                self.produce(mail)
        else:
            self.multiply()
        self.signal(flags, "0", "add")
        self.wait(flags, "0", "tl.num_programs(0)")
        if is_fed:
            other = self.neighbour()
            with self.each_chunk():
                self.consume(mail, other)
        seen = f"tl.load({self.flag(flags, '0', False)}, volatile=True)"
        self.here.add(f"tl.store({self.launched('Met', f'new({self.programs}, i32, 0, 0)')} + me, {seen})")
        return self.end()

    def passes_descriptor(self, matrix):
        return not matrix.batch  # the number of programs is not known here
