"""PTX's float formats in exact arithmetic. A value is a Python float, or a Fraction before it is rounded."""

import math
from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Format:
    exponent: int
    mantissa: int
    has_infinity: bool = True

    @property
    def bits(self):
        return 1 + self.exponent + self.mantissa

    @property
    def sign(self):
        return 1 << self.bits - 1

    @property
    def infinity(self):
        return self.sign - (1 << self.mantissa)

    @property
    def largest(self):
        return self.infinity - 1 if self.has_infinity else self.sign - 2

    @property
    def least_exponent(self):
        return 2 - (1 << self.exponent - 1)

    def flushed(self, bits):
        return bits & self.sign if bits % self.sign >> self.mantissa == 0 else bits

    def decode(self, bits):
        magnitude, hidden = bits % self.sign, 1 << self.mantissa
        if magnitude > self.largest:
            value = math.inf if self.has_infinity and magnitude == self.infinity else math.nan
        else:
            scale = max(magnitude // hidden - 1, 0)
            value = math.ldexp(magnitude - scale * hidden, scale + self.least_exponent - self.mantissa)
        return math.copysign(value, -1 if bits & self.sign else 1)

    def encode(self, value, rounding="rn", finite=False):
        if isinstance(value, float) and not math.isfinite(value):
            magnitude = self.largest if finite else self.infinity
            return self.sign - 1 if math.isnan(value) else self.sign * (value < 0) + magnitude
        negative = value < 0 or (value == 0 and math.copysign(1, value) < 0)
        top, bottom = abs(value).as_integer_ratio()
        exponent = top.bit_length() - bottom.bit_length()
        exponent -= top << max(-exponent, 0) < bottom << max(exponent, 0)
        exponent = max(exponent, self.least_exponent) if top else self.least_exponent
        top, bottom = top << max(self.mantissa - exponent, 0), bottom << max(exponent - self.mantissa, 0)
        steps, rest = divmod(top, bottom)
        outward = rounding == ("rm" if negative else "rp")
        if rounding in ("rn", "rna"):
            steps += 2 * rest > bottom or (2 * rest == bottom and (rounding == "rna" or steps % 2 == 1))
        else:
            steps += outward and rest > 0
        magnitude = (exponent - self.least_exponent << self.mantissa) + steps
        if magnitude > self.largest:
            magnitude = self.infinity if not finite and (outward or rounding in ("rn", "rna")) else self.largest
        return self.sign * negative + magnitude


FORMATS = {
    "f64": Format(11, 52),
    "f32": Format(8, 23),
    "tf32": Format(8, 10),
    "f16": Format(5, 10),
    "bf16": Format(8, 7),
    "e4m3": Format(4, 3, has_infinity=False),
    "e5m2": Format(5, 2),
}


def is_negative(value):
    return math.copysign(1, value) < 0


def multiply_add(a, b, c, rounding):
    if not all(map(math.isfinite, (a, b, c))):
        return c if math.isfinite(a) and math.isfinite(b) else a * b + c
    total = Fraction(a) * Fraction(b) + Fraction(c)
    signs = (is_negative(a) != is_negative(b), is_negative(c))
    return total or (-0.0 if all(signs) or (any(signs) and rounding == "rm") else 0.0)


def multiply(a, b):
    return Fraction(a) * Fraction(b) if a and b and math.isfinite(a) and math.isfinite(b) else a * b


def divide(a, b):
    if b == 0:
        return a * math.copysign(math.inf, b)
    return Fraction(a) / Fraction(b) if a and math.isfinite(a) and math.isfinite(b) else a / b


def square_root(a):
    """Exact, or else so near that every format rounds it as it would the root."""
    if a == 0 or not 0 < a < math.inf:
        return a if a >= 0 else math.nan
    square = int(Fraction(a) * (1 << 1400))
    root = math.isqrt(square)
    return Fraction(2 * root + (root * root != square), 1 << 701)
