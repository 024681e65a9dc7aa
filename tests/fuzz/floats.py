"""General kernels whose floats take any bits, infinities and NaN too, and meet only operations that round correctly.

Such a value has no bound. It is made a small whole number before it is summed, or converted to an integer.
"""

import math
from types import MappingProxyType

from .general import General
from .source import BF16, BOOL, F16, F32, F64, I32, U8, U16, U32, U64
from .values import EXACT_UP_TO, Value

EDGES = ["0.0", "-0.0", "1.0", "-1.0", "0.5", "2.0", "3.0", "0.1", "float('inf')", "-float('inf')", "float('nan')"]


class Floats(General):
    options = MappingProxyType({"enable_fp_fusion": False})

    def __init__(self, seed):
        super().__init__(seed)
        self.dtypes = self.rng.sample([*EXACT_UP_TO, F16, BF16, F32], self.pick(1, 2, 3))

    def leaves(self):
        return super().leaves() + [self.any_bits] * 4

    def makers(self):
        return super().makers() + [self.rounded] * 16 + [self.extreme]

    def fit(self, value, most):
        if value.dtype in EXACT_UP_TO and value.most == math.inf != most:
            text = f"tl.clamp({value}.to(tl.float32), -8.0, 8.0).to(tl.int32).to(tl.float32).to({value.dtype.text})"
            value = value._replace(text=text, most=8)
        return super().fit(value, most)

    def cast(self, value, dtype):
        if value.dtype == dtype or value.dtype not in EXACT_UP_TO or value.most != math.inf:
            return super().cast(value, dtype)
        if dtype not in (*EXACT_UP_TO, BOOL):
            return super().cast(self.fit(value, 8), dtype)
        rounding = ", 'rtz'" * (value.dtype in (F32, F64) and dtype in (F16, BF16) and self.chance(0.2))
        return Value(f"{value}.to({dtype.text}{rounding})", value.shape, dtype, 0 if dtype == BOOL else math.inf)

    def any_bits(self, shape, dtype, depth):
        dtype = dtype if dtype in EXACT_UP_TO else self.pick(*self.dtypes)
        unsigned = {1: U8, 2: U16, 4: U32, 8: U64}[dtype.bytes]
        bits = self.cast(self.load(shape, unsigned, 0), unsigned)
        forms = [f"{bits}.to({dtype.text}, bitcast=True)"]
        forms += [
            f"{self.value(shape, I32, 0)}.to({dtype.text})",
            f"({bits}.to(tl.float32) * 0.37).to({dtype.text})",
        ] * (dtype.bytes > 1)
        return self.named(Value(self.pick(*forms), shape, dtype, math.inf))

    def rounded(self, shape, dtype, depth):
        dtype = dtype if dtype in (F16, BF16, F32, F64) else self.pick(F16, BF16, F32)
        a, b = self.value(shape, dtype, depth), self.partner(shape, dtype, depth - 1)
        edge = f"tl.full((), {self.pick(*EDGES)}, {dtype.text})"
        x, y = self.pick((a, b), (b, a), (a, edge), (edge, a), (a, a))
        nan = self.pick("NONE", "ALL")
        forms = [f"({x} {operator} {y})" for operator in "++--**"] + [
            f"(-{a})",
            f"tl.abs({a})",
            f"tl.fma({x}, {y}, {b})",
        ]
        forms += [f"tl.{name}({x}, {y}, tl.PropagateNan.{nan}).to({dtype.text})" for name in ("minimum", "maximum")]
        forms += [f"tl.where({x} {self.pick('<', '<=', '>', '==', '!=')} {y}, {x}, {y})"] * 2
        forms += [f"tl.where(~({x} {self.pick('<', '>=')} {y}), {a}, {edge})"]
        forms += [f"tl.sqrt_rn({a})", f"tl.floor({a})", f"tl.ceil({a})"] * (dtype == F32)
        return Value(self.pick(*forms), shape, dtype, math.inf)

    def extreme(self, shape, dtype, depth):
        whole, axis = self.with_another_axis(shape, self.extents)
        x, name = self.rounded(whole, dtype, depth), self.pick("max", "min")
        if self.chance(0.3):
            return Value(f"tl.arg{name}({x}, {axis})", shape, I32)
        return x._replace(text=f"tl.{name}({x}, {axis}).to({x.dtype.text})", shape=shape)
