"""Expressions of any shape and type.

Integers take any values and wrap. Floats are whole numbers with a known bound, which is kept low enough to be exact.
"""

import math
from typing import NamedTuple

from .source import BF16, BOOL, F8E4, F8E5, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, DType, Source

SIGNED, UNSIGNED = [I8, I16, I32, I64], [U8, U16, U32, U64]
EXACT_UP_TO = {F8E5: 8, F8E4: 16, BF16: 256, F16: 2048, F32: 1 << 24, F64: 1 << 30}  # and an int32 holds them
DTYPES = [*SIGNED, *UNSIGNED, *EXACT_UP_TO, BOOL, *[I32, F32] * 3, F16]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]


class Value(NamedTuple):
    text: str
    shape: tuple
    dtype: DType
    most: int = 0  # of a float's magnitude

    def __str__(self):
        return self.text


def limits(dtype):
    bits = 8 * dtype.bytes
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if dtype in SIGNED else (0, 1 if dtype == BOOL else (1 << bits) - 1)


def spread(text, axis, rank):
    return text if rank == 1 else f"{text}[{', '.join(':' if each == axis else 'None' for each in range(rank))}]"


class Values(Source):
    """Each maker takes a shape, a dtype and how deep it may nest, and gives a value of that shape."""

    def __init__(self, seed):
        super().__init__(seed)
        self.dtypes = self.rng.sample(DTYPES, self.pick(1, 2, 4))

    def dtype(self):
        return self.pick(*self.dtypes, *self.dtypes, I32, self.pick(*DTYPES))

    def variables(self):
        return [variable for scope in self.scopes for variable in scope.variables]

    def named(self, value, prefix="x"):
        self.here.variables.append(value._replace(text=self.let(prefix, value.text)))
        return self.here.variables[-1]

    def value(self, shape, dtype, depth):
        if depth <= 0:
            return self.cast(self.pick(*self.leaves())(shape, dtype, 0), dtype)
        value = self.pick(*self.makers())(shape, dtype, depth - self.pick(1, 1, 2))
        return self.cast(self.named(value) if self.chance(0.5) or len(value.text) > 80 else value, dtype)

    def leaves(self):
        return [self.variable] * 4 + [self.load] * 3 + [self.constant, self.counted]

    def makers(self):
        return [self.arithmetic] * 5 + [
            self.select,
            self.converted,
            self.converted,
            self.load,
            self.variable,
            self.mapped,
        ]

    def fit(self, value, most):
        """A float of at most that magnitude."""
        if value.dtype not in EXACT_UP_TO or value.most <= most:
            return value
        low, wide = min(most, 8), f"{value}.to(tl.float32)"
        text = self.pick(f"({wide}.to(tl.int32) % {low + 1})", f"tl.clamp({wide}, -{low}.0, {low}.0)")
        return value._replace(text=f"{text}.to(tl.float32).to({value.dtype.text})", most=low)

    def cast(self, value, dtype):
        if value.dtype == dtype:
            return value
        text, most = value.text, value.most
        if value.dtype in EXACT_UP_TO:
            text, _, _, most = self.fit(value, EXACT_UP_TO.get(dtype, most))
            text += ".to(tl.float32)" * (value.dtype.bytes == 1)
            text += ".to(tl.int32)" * (dtype not in (*EXACT_UP_TO, I64, BOOL))
        elif dtype in EXACT_UP_TO:
            most = 1 if value.dtype == BOOL else self.pick(3, 7)
            text = text if value.dtype == BOOL else self.pick(f"({text} % {most + 1})", f"({text} & {most})")
            text += ".to(tl.float32)" * (dtype.bytes == 1)
        return Value(f"{text}.to({dtype.text})", value.shape, dtype, most * (dtype in EXACT_UP_TO))

    def widened(self, value, shape):
        return value if value.shape == shape else Value(f"tl.broadcast_to({value}, {shape})", shape, *value[2:])

    def partner(self, shape, dtype, depth):
        """The other operand, which may be broadcast."""
        return self.value(self.pick(shape, shape, (), tuple(self.pick(n, 1) for n in shape)), dtype, depth)

    def number(self, dtype):
        low, high = limits(dtype)
        small = self.pick(0, 1, 1, 2, 3, 4, 5, 7, 8, 16, 31, 32, 64, 100, -1, -2, -16)
        return min(max(self.pick(low, high, high - 3, low + 2, high // 2 + 1) if self.odd(0.5) else small, low), high)

    # Leaves

    def variable(self, shape, dtype, depth):
        def fits(own):
            return len(own) in (0, len(shape)) and all(n in (1, m) for n, m in zip(own, shape))

        found = [each for each in self.variables() if fits(each.shape)]
        found = [each for each in found if each.shape == shape] * 4 + found
        return self.widened(self.pick(*found), shape) if found else self.load(shape, dtype, depth)

    def constant(self, shape, dtype, depth):
        number = self.rng.randint(-2, 2) if dtype in EXACT_UP_TO else self.number(dtype)
        text = self.argument("n", number) if self.chance(0.3) and dtype.bytes > 1 else number
        return Value(f"tl.full({shape}, {text}, {dtype.text})", shape, dtype, 2 * (dtype in EXACT_UP_TO))

    def counted(self, shape, dtype, depth):
        """Made of ranges and scalars, as indices are."""
        terms = [f"tl.cast({self.pick(*self.here.scalars).text}, tl.int32) * {self.number(I32)}"]
        terms = terms * (not shape or self.chance(0.6))
        for axis, extent in enumerate(shape):
            start, factor = self.usually(0, 1, 4, 16), self.pick(1, 1, 1, 1, 0, 2, 16, -1, math.prod(shape[axis + 1 :]))
            terms.append(f"{spread(f'tl.arange({start}, {start + extent})', axis, len(shape))} * {factor}")
        terms += [self.pick(str, lambda n: self.argument("n", n))(self.number(I32))] * self.chance(0.4)
        return Value(f"({' + '.join(terms)})", shape, I32)

    def index(self, shape, depth):
        """An integer that the analyses know much about."""
        dtype = self.usually(I32, I32, I64, I64, I16, U32, U8, I8)
        value = self.cast(self.counted(shape, I32, 0), dtype)
        for _ in range(self.rng.randint(0, depth + 1)):
            other = self.cast(self.counted(self.pick(shape, ()), I32, 0), dtype)
            value = self.named(self.of_integers(value, other), "k")
        return value

    # Elementwise

    def converted(self, shape, dtype, depth):
        value = self.index(shape, depth) if self.chance(0.3) and self.has_places else None
        value = value or self.value(shape, self.dtype(), depth)
        twin = {F16: I16, BF16: U16, F32: I32, F64: I64, **dict(zip(SIGNED + UNSIGNED, UNSIGNED + SIGNED))}
        if value.dtype in twin and value.most != math.inf and self.chance(0.2):
            text = f"({value} + 0.0)" if value.dtype in EXACT_UP_TO else value  # the sign of a zero may differ
            return Value(f"{text}.to({twin[value.dtype].text}, bitcast=True)", shape, twin[value.dtype])
        return value

    def select(self, shape, dtype, depth):
        mask, a, b = self.value(shape, BOOL, depth), *(self.partner(shape, dtype, depth - 1) for _ in range(2))
        return Value(f"tl.where({mask}, {a}, {b})", shape, dtype, max(a.most, b.most))

    def mapped(self, shape, dtype, depth):
        """By a function of scalars that branches, or by a library function of integers."""
        a, b = self.value(shape, I32, depth), self.value(shape, I32, depth - 1)
        forms = [
            f"({a} ** {self.pick(2, 3)})",
            f"tl.randint(7, {a}, 2).to(tl.int32)",
            f"tl.cdiv({a} & 255, ({b} & 7) + 1)",
        ]
        forms += [f"tl.map_elementwise(lambda a, b: a // b if b > 0 else a - b, {a}, {b})"] * 2 * bool(shape)
        return Value(self.pick(*forms), shape, I32)

    def arithmetic(self, shape, dtype, depth):
        if dtype == BOOL and self.chance(0.6):
            a = self.converted(shape, dtype, depth)
            a = self.cast(a, F16) if a.dtype in (F8E4, F8E5) else a
            b = self.partner(shape, a.dtype, depth - 1) if a.dtype in EXACT_UP_TO or self.chance(0.5) else None
            return Value(f"({a} {self.pick(*COMPARISONS)} {b or self.number(a.dtype)})", shape, BOOL)
        dtype = F16 if dtype in (F8E4, F8E5) else dtype
        a, b = self.value(shape, dtype, depth), self.partner(shape, dtype, depth - 1)
        if dtype == BOOL:
            return a._replace(text=self.pick(f"({a} & {b})", f"({a} | {b})", f"({b} ^ {a})", f"(~{a})"))
        return self.of_floats(a, b) if dtype in EXACT_UP_TO else self.of_integers(a, b)

    def of_integers(self, a, b):
        """Divisors are positive, and shifts are by less than the width."""
        dtype, bits = a.dtype, 8 * a.dtype.bytes
        number, shift = self.number(dtype), self.pick(self.rng.randrange(bits), 1, 2, 4, f"({b} & {bits - 1})")
        divisor = self.pick(max(number, 2), self.pick(2, 3, 4, 16, 24), f"(({b} & 15) + 1)", None)
        divisor = divisor or f"tl.cast({self.argument('n', self.pick(1, 3, 8, 16, 48, 100))}, {dtype.text})"
        x, y = self.pick((a, b), (b, a), (a, number), (a, number), (number, a))
        forms = [f"({x} {operator} {y})" for operator in "++--*&|^"]
        forms += [f"({a} // {divisor})", f"({a} % {divisor})"] * 2 + [f"({a} // {divisor} * {divisor})"]
        forms += [f"({a} << {shift})", f"({a} >> {shift})", f"(~{a})", f"(-{a})", f"tl.abs({a})"]
        forms += [f"tl.{name}({a}, tl.cast({self.pick(b, number)}, {dtype.text}))" for name in ("minimum", "maximum")]
        forms += [f"tl.where({x} {self.pick(*COMPARISONS)} {y}, {a}, {self.pick(b, number)})"] * 2
        forms += [f"tl.umulhi({a}, {b})"] * (bits >= 32)
        return a._replace(text=self.pick(*forms))

    def of_floats(self, a, b):
        root = math.isqrt(EXACT_UP_TO[a.dtype]) - 1
        a, b = self.fit(a, root), self.fit(b, root)
        total, product = a.most + b.most, a.most * b.most + max(a.most, b.most)
        power = f"(1 << ({b}.to(tl.int32) & 3)).to(tl.float32)"  # a GPU divides by it exactly
        text, most = self.pick(
            *[(f"({a} + {b})", total), (f"({b} - {a})", total), (f"({a} * {b})", product)] * 2,
            (f"({a} * {b} {self.pick('+', '-')} {a})", product),
            (f"({b} - {a} * {b})", product),
            (f"tl.{self.pick('maximum', 'minimum')}({a}, {b}).to({a.dtype.text})", total),
            (f"({a} * {self.pick(-1.0, 0.0, 1.0, 2.0)} + {self.pick(0.0, 1.0)})", 2 * a.most + 1),
            (self.pick(f"(-{a})", f"tl.abs({a})"), a.most),
            (f"({a}.to(tl.float32) * 8 / {power}).to({a.dtype.text})", 8 * a.most),
        )
        return a._replace(text=text, most=most)
