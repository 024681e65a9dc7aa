"""Probes of the instructions in which each lane works alone, over edge values."""

import itertools
import math
import operator
import random

import numpy as np

from tests.sim.probes import exact
from tests.sim.probes.exact import FORMATS
from tests.sim.probes.probe import Probe

CASES = 512
ROUNDINGS = ("rn", "rz", "rm", "rp")
COUNTS = [0, 1, 5, 8, 15, 16, 24, 31, 32, 33, 40, 63, 64, 65, 255]


def element_of(kind):
    return kind.removesuffix("x2")


def element_bits(kind):
    kind = element_of(kind)
    return FORMATS[kind].bits if kind in FORMATS else {"pred": 1, "count": 32}.get(kind) or int(kind[1:])


def register_bits(kind):
    bits = 32 if kind == "tf32" else element_bits(kind) * (1 + kind.endswith("x2"))
    return 16 if bits == 8 else bits


def edge_values(kind, generator):
    bits = element_bits(kind)
    if kind.endswith("x2"):
        edges = edge_values(element_of(kind), generator)
        return [low | generator.choice(edges) << bits for low in edges]
    if kind in ("pred", "count"):
        return [0, 1] if kind == "pred" else COUNTS
    noise = [generator.getrandbits(bits) for _ in range(6)]
    if kind not in FORMATS:
        top = 1 << bits - 1
        values = (0, 1, 2, 7, -1, -7, 255, 256, top, top - 1, top + 1, (1 << 24) + 1, (1 << 53) + 1, 65519, *noise)
        return [value % (2 * top) for value in values]
    form = FORMATS[kind]
    one, least_normal = form.encode(1.0), 1 << form.mantissa
    numbers = [0.1, 0.5, 1.5, 2.5, 3.0, 448.0, 465.0, 65504.0, 65520.0, 2.0**31, 2.0**63, 2.0**-25, 1 + 2.0**-11]
    magnitudes = [0, 1, least_normal - 1, least_normal, one - 1, one, one + 1, form.largest, form.largest + 1]
    magnitudes += [form.encode(number, finite=True) for number in numbers]
    return [sign | magnitude for magnitude in magnitudes for sign in (0, form.sign)] + [form.sign - 1, *noise]


def choose_cases(kinds, where):
    """All combinations of edge values, or a sample that has each value beside itself and its negation too."""
    generator = random.Random(" ".join(kinds))
    columns = [edge_values(kind, generator) for kind in kinds]
    if math.prod(map(len, columns)) <= CASES:
        cases = list(itertools.product(*columns))
    else:
        rows = [(i, j) for i in range(len(columns[0])) for j in (i, i ^ 1)]
        cases = [tuple(c[(j if k else i) % len(c)] for k, c in enumerate(columns)) for i, j in rows]
        cases += [tuple(map(generator.choice, columns)) for _ in range(CASES - len(cases))]
    cases = [case for case in cases if not where or where(*map(value_of, kinds, case))]
    return cases + cases[:1] * (-len(cases) % 128)


def value_of(kind, bits):
    """What a reference sees: a signed integer's value, or else the bits."""
    width = element_bits(kind)
    return bits - (bits >> width - 1 << width) if kind[0] == "s" and not kind.endswith("x2") else bits


def scalar(code, signature, reference, *, where=None, alike=None, cases=None, name=None):
    """`signature` gives the types of d, a, b, c and e. `code` is a whole body, or one mnemonic."""
    result, *kinds = signature.split()
    names = "abce"[: len(kinds)]
    cases = cases or choose_cases(kinds, where)
    inputs = {r: (register_bits(kind), column) for r, kind, column in zip(names, kinds, zip(*cases))}
    outputs = {"d": (register_bits(result), [reference(*map(value_of, kinds, case)) for case in cases])}
    body = code if ";" in code else f"{code} d, {', '.join(names)};"
    return Probe(name or code.split()[0], body, inputs, outputs, len(cases), alike=alike)


def limits(kind):
    bits = element_bits(kind)
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if kind[0] == "s" else (0, (1 << bits) - 1)


def clamp(value, kind):
    return min(max(value, limits(kind)[0]), limits(kind)[1])


def quotient(a, b):
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


def integer_arithmetic(t):
    bits, three, wide = element_bits(t), f"{t} {t} {t}", f"{t[0]}{2 * element_bits(t)}"

    def defined(a, b):
        return b != 0 and quotient(a, b) == clamp(quotient(a, b), t)

    for name, function in [("add", operator.add), ("sub", operator.sub), ("mul.lo", operator.mul)]:
        yield scalar(f"{name}.{t}", three, function)
    yield scalar(f"min.{t}", three, min)
    yield scalar(f"max.{t}", three, max)
    yield scalar(f"mul.hi.{t}", three, lambda a, b: a * b >> bits)
    yield scalar(f"mad.lo.{t}", f"{three} {t}", lambda a, b, c: a * b + c)
    yield scalar(f"mad.hi.{t}", f"{three} {t}", lambda a, b, c: (a * b >> bits) + c)
    yield scalar(f"div.{t}", three, quotient, where=defined)
    yield scalar(f"rem.{t}", three, lambda a, b: a - quotient(a, b) * b, where=defined)
    yield scalar(f"shr.{t}", f"{t} {t} count", operator.rshift)
    for name in ("lt", "le", "eq", "ne", "gt", "ge") if bits == 32 else ("lt", "eq"):
        yield scalar(f"setp.{name}.{t}", f"pred {t} {t}", getattr(operator, name))
    if t[0] == "s":
        yield scalar(f"abs.{t}", f"{t} {t}", abs)
        yield scalar(f"neg.{t}", f"{t} {t}", operator.neg)
    if bits < 64:
        yield scalar(f"mul.wide.{t}", f"{wide} {t} {t}", operator.mul)
        yield scalar(f"mad.wide.{t}", f"{wide} {t} {t} {wide}", lambda a, b, c: a * b + c)
    if bits > 16:
        yield scalar(
            f"bfe.{t}", f"{t} {t} count count", lambda a, at, n: n and value_of(f"{t[0]}{n}", (a >> at) % 2**n)
        )
        yield scalar(f"bfind.{t}", f"u32 {t}", lambda a: (~a if a < 0 else a).bit_length() - 1)


def bit_operations(bits):
    t = f"b{bits}"

    def insert(field, into, at, length):
        mask = (1 << length) - 1 << at
        return into & ~mask | field << at & mask

    for name, function in [("and", operator.and_), ("or", operator.or_), ("xor", operator.xor)]:
        yield scalar(f"{name}.{t}", f"{t} {t} {t}", function)
    yield scalar(f"not.{t}", f"{t} {t}", operator.invert)
    yield scalar(f"shl.{t}", f"{t} {t} count", operator.lshift)
    yield scalar(f"selp.{t}", f"{t} {t} {t} pred", lambda a, b, c: a if c else b)
    if bits > 16:
        yield scalar(f"popc.{t}", f"u32 {t}", int.bit_count)
        yield scalar(f"clz.{t}", f"u32 {t}", lambda a: bits - a.bit_length())
        yield scalar(f"brev.{t}", f"{t} {t}", lambda a: int(f"{a:0{bits}b}"[::-1], 2))
        yield scalar(f"bfi.{t}", f"{t} {t} {t} count count", insert)
        half = f"b{bits // 2}"
        yield scalar(f"mov.{t} d, {{a, b}};", f"{t} {half} {half}", lambda a, b: a | b << bits // 2, name=f"pack.{t}")
        yield scalar(f"mov.{t} {{_, d}}, a;", f"{half} {t}", lambda a: a >> bits // 2, name=f"unpack.{t}")


def permute(a, b, selectors):
    source, result = (a | b << 32).to_bytes(8, "little"), 0
    for i in range(4):
        byte = source[selectors >> 4 * i & 7]
        result |= (255 * (byte >> 7) if selectors >> 4 * i & 8 else byte) << 8 * i
    return result


def other_integer_operations():
    four = "b32 b32 b32 b32"

    def dot(a, b, c):
        return c + sum(value_of("s8", a >> i & 255) * (b >> i & 255) for i in range(0, 32, 8))

    yield scalar("prmt.b32", four, permute)
    yield scalar("prmt.b32.f4e", four, lambda a, b, c: (a | b << 32) >> 8 * (c & 3))
    yield scalar("prmt.b32.rc8", four, lambda a, b, c: (a >> 8 * (c & 3) & 255) * 0x01010101)
    yield scalar("lop3.b32 d, a, b, c, 0x6A;", four, lambda a, b, c: a & b ^ c)
    yield scalar("shf.l.wrap.b32", "b32 b32 b32 count", lambda a, b, n: (a | b << 32) << n % 32 >> 32)
    yield scalar("shf.r.clamp.b32", "b32 b32 b32 count", lambda a, b, n: (a | b << 32) >> min(n, 32))
    yield scalar("bmsk.clamp.b32", "b32 count count", lambda at, n: (1 << n) - 1 << at)
    yield scalar("szext.clamp.s32", "s32 b32 count", lambda a, n: n and value_of(f"s{min(n, 32)}", a % 2**n))
    yield scalar("dp4a.s32.u32", four, dot)
    yield scalar("sad.s32", "s32 s32 s32 s32", lambda a, b, c: abs(a - b) + c)
    yield scalar("mul24.lo.u32", "u32 u32 u32", lambda a, b: a % 2**24 * (b % 2**24))
    yield scalar("add.sat.s32", "s32 s32 s32", lambda a, b: clamp(a + b, "s32"))
    yield scalar("add.cc.u32 x, a, b; addc.u32 d, c, 0;", four, lambda a, b, c: c + (a + b >> 32))
    yield scalar("sub.cc.u32 x, a, b; subc.u32 d, c, 0;", four, lambda a, b, c: c - (a < b))
    yield scalar("mad.lo.cc.u32 x, a, b, c; madc.hi.u32 d, a, b, 0;", four, lambda a, b, c: a * b + c >> 32)
    yield scalar("setp.lt.and.s32 p|d, a, b, !c;", "pred s32 s32 pred", lambda a, b, c: a >= b and not c)
    yield scalar("set.gt.u32.s32", "u32 s32 s32", lambda a, b: -(a > b))
    yield scalar(
        "xor.pred p, a, b; not.pred q, p; or.pred d, q, c;", "pred pred pred pred", lambda a, b, c: a == b or c
    )


def any_nan(kind):
    """For results in which PTX leaves a NaN's payload open."""
    return within(kind, 0)


def within(kind, ulps, absolute=0.0):
    form = FORMATS["f32" if kind == "tf32" else element_of(kind)]

    def alike(got, want):
        for shift in range(0, register_bits(kind), form.bits):
            x, y = ((bits >> shift) % (2 * form.sign) for bits in (got, want))
            a, b = form.decode(x), form.decode(y)
            if math.isnan(a) != math.isnan(b):
                return False
            if not (math.isnan(a) or abs(x - y) <= ulps or (absolute and abs(a - b) <= absolute)):
                return False
        return True

    return alike


def rounded(form, value, modifiers):
    if "sat" in modifiers:
        value = min(value, 1.0) if value > 0 else 0.0
    if "relu" in modifiers and value <= 0:
        value = 0.0
    rounding = next((name for name in modifiers if name in (*ROUNDINGS, "rna")), "rn")
    bits = form.encode(value, rounding, "satfinite" in modifiers)
    # What is flushed is the value rounded as if the exponent had no limit. Twice it has the full precision.
    tiny = "ftz" in modifiers and abs(form.decode(form.encode(2 * value, rounding))) < 2.0 ** (form.least_exponent + 1)
    return bits & form.sign if tiny else bits


def floating(mnemonic, function, operands, **options):
    """Applies a function of values to each element, as the mnemonic's modifiers and type say."""
    *modifiers, kind = mnemonic.split(".")
    form = FORMATS[element_of(kind)]

    def reference(*registers):
        result = 0
        for shift in range(0, register_bits(kind), form.bits):
            elements = [(bits >> shift) % (2 * form.sign) for bits in registers]
            values = [form.decode(form.flushed(bits) if "ftz" in modifiers else bits) for bits in elements]
            result |= rounded(form, function(*values), modifiers) << shift
        return result

    options.setdefault("alike", any_nan(kind) if kind == "f64" else None)
    return scalar(mnemonic, " ".join([kind] * (operands + 1)), reference, **options)


def extreme(choose, keep_nan=False):
    def function(a, b):
        if math.isnan(a) or math.isnan(b):
            return math.nan if keep_nan else b if math.isnan(a) else a
        return choose(a, b, key=lambda x: (x, math.copysign(1, x)))

    return function


def basic_arithmetic(modifiers, t):
    rounding = modifiers.split(".")[0]
    yield floating(f"add.{modifiers}.{t}", lambda a, b: exact.multiply_add(a, 1.0, b, rounding), 2)
    yield floating(f"sub.{modifiers}.{t}", lambda a, b: exact.multiply_add(a, 1.0, -b, rounding), 2)
    yield floating(f"mul.{modifiers}.{t}", exact.multiply, 2)
    yield floating(f"fma.{modifiers}.{t}", lambda a, b, c: exact.multiply_add(a, b, c, rounding), 3)
    if t in ("f32", "f64") and "sat" not in modifiers:
        yield floating(f"div.{modifiers}.{t}", exact.divide, 2)
        yield floating(f"rcp.{modifiers}.{t}", lambda a: exact.divide(1.0, a), 1)
        yield floating(f"sqrt.{modifiers}.{t}", exact.square_root, 1)


COMPARISONS = {
    "lt": operator.lt,
    "eq": operator.eq,
    "ge": operator.ge,
    "ne": lambda a, b: a < b or a > b,
    "neu": operator.ne,
    "leu": lambda a, b: not a > b,
    "gtu": lambda a, b: not a <= b,
    "num": lambda a, b: not (math.isnan(a) or math.isnan(b)),
    "nan": lambda a, b: math.isnan(a) or math.isnan(b),
}


def float_operations(t):
    form = FORMATS[element_of(t)]
    more = {"f32": [*ROUNDINGS[1:], "rn.ftz", "rn.sat"], "f64": ROUNDINGS[1:], "f16x2": ["rn.ftz", "rn.sat"]}
    for modifiers in ["rn", *more.get(t, [])]:
        yield from basic_arithmetic(modifiers, t)
    for choose in (min, max):
        yield floating(f"{choose.__name__}.{t}", extreme(choose), 2)
        if t != "f64":
            yield floating(f"{choose.__name__}.NaN.{t}", extreme(choose, keep_nan=True), 2)
    yield floating(f"neg.{t}", operator.neg, 1, alike=any_nan(t))
    yield floating(f"abs.{t}", abs, 1, alike=any_nan(t))
    if t in ("f32", "f64"):
        yield floating(f"copysign.{t}", lambda a, b: math.copysign(b, a), 2, alike=any_nan(t))
        yield scalar(f"testp.finite.{t}", f"pred {t}", lambda a: math.isfinite(form.decode(a)))
    if not t.endswith("x2"):
        for name in COMPARISONS if t == "f32" else ("lt", "neu"):
            yield scalar(
                f"setp.{name}.{t}", f"pred {t} {t}", lambda a, b, f=COMPARISONS[name]: f(form.decode(a), form.decode(b))
            )


def approximate(mnemonic, function, span, ulps, absolute=0.0, specials=(0.0, -0.0, math.inf, -math.inf, math.nan)):
    """The bounds are PTX's, plus the reference's own rounding."""
    kind, operands = mnemonic.split(".")[-1], function.nin if isinstance(function, np.ufunc) else 1
    form, generator = FORMATS[element_of(kind)], random.Random(mnemonic)
    rows = list(itertools.product(specials, repeat=operands))
    rows += [[generator.uniform(*span) for _ in range(operands)] for _ in range(256 - len(rows))]
    repeat = 1 + (1 << form.bits) * kind.endswith("x2")

    def quietly(*values):
        with np.errstate(all="ignore"):
            return float(function(*map(np.float64, values)))

    cases = [tuple(form.encode(value) * repeat for value in row) for row in rows]
    return floating(mnemonic, quietly, operands, cases=cases, alike=within(kind, ulps, absolute))


def approximations():
    for flush in ("", ".ftz"):
        yield approximate(f"ex2.approx{flush}.f32", np.exp2, (-150, 130), 3)
        yield approximate(f"lg2.approx{flush}.f32", np.log2, (-1, 8), 5, 2**-21)
        yield approximate(f"rcp.approx{flush}.f32", np.reciprocal, (-1e3, 1e3), 2)
        yield approximate(f"rsqrt.approx{flush}.f32", lambda a: 1 / np.sqrt(a), (-1, 100), 3)
        yield approximate(f"sqrt.approx{flush}.f32", np.sqrt, (-1, 100), 3)
        yield approximate(f"div.full{flush}.f32", np.divide, (-1e3, 1e3), 3)
    yield approximate("div.approx.f32", np.divide, (-1e3, 1e3), 3, specials=())
    yield approximate("sin.approx.f32", np.sin, (-math.pi, math.pi), 0, 2**-20)
    yield approximate("cos.approx.f32", np.cos, (-math.pi, math.pi), 0, 2**-20)
    yield approximate("tanh.approx.f32", np.tanh, (-6, 6), 2**13 + 1)
    yield approximate("ex2.approx.f16x2", np.exp2, (-14, 15), 3)
    yield approximate("ex2.approx.ftz.bf16x2", np.exp2, (-100, 100), 3)
    yield approximate("tanh.approx.bf16x2", np.tanh, (-4, 4), 1, 2**-7)
    yield approximate("rcp.approx.ftz.f64", np.reciprocal, (-1e3, 1e3), 2**35)
    yield approximate("rsqrt.approx.ftz.f64", lambda a: 1 / np.sqrt(a), (0, 1e3), 2**35)


TO_INTEGER = {"rni": round, "rzi": math.trunc, "rmi": math.floor, "rpi": math.ceil}


def conversion(mnemonic):
    *modifiers, to, source = mnemonic.split(".")
    form, source_form = FORMATS.get(element_of(to)), FORMATS.get(element_of(source))
    to_integer = next((TO_INTEGER[name] for name in modifiers if name in TO_INTEGER), None)

    def convert(value):
        if source_form:
            value = source_form.decode(source_form.flushed(value) if "ftz" in modifiers else value)
        if to_integer and math.isfinite(value):
            value = math.copysign(to_integer(value), value)
        if form:
            return rounded(form, value, modifiers) << 13 * (to == "tf32")
        if math.isnan(value):
            return value_of(to, 1 << element_bits(to) - 1) if "64" in to + source else 0
        if source_form or "sat" in modifiers:
            return int(clamp(value, to))
        return value_of(to, value % (1 << element_bits(to)))

    def convert_pair(*registers):
        high, low = registers if len(registers) == 2 else divmod(registers[0], 2 * source_form.sign)
        return convert(high) << form.bits | convert(low)

    signature = f"{to} {source}" + f" {source}" * (to.endswith("x2") and not source.endswith("x2"))
    payload_is_open = form and source_form and (form.bits >= source_form.bits or source == "f64" or to == "tf32")
    reference = convert_pair if to.endswith("x2") else convert
    return scalar(mnemonic, signature, reference, alike=any_nan(to) if payload_is_open else None)


def conversions():
    integers = ("s8", "u8", "s16", "u16", "s32", "u32", "s64", "u64")
    forms = [f"{to}.{source}" for to in integers for source in ("s8", "u16", "s32", "u64") if to != source]
    forms += ["sat.s8.s32", "sat.u8.s32", "sat.s32.u64", "sat.u32.s64", "sat.u16.u32"]
    forms += [f"rzi.{to}.{source}" for to in integers for source in ("f16", "f32", "f64")]
    forms += [f"rn.{to}.{source}" for to in ("f16", "bf16", "f32", "f64") for source in integers[2:]]
    forms += [f"{r}.{pair}" for r in ROUNDINGS[1:] for pair in ("f32.s32", "f32.u64", "f64.s64")]
    forms += [f"{r}.{pair}" for r in ROUNDINGS for pair in ("f16.f32", "f32.f64")]
    forms += [f"{r}.{pair}" for r in TO_INTEGER for pair in ("f32.f32", "f64.f64", "f16.f16")]
    forms += [f"{r}.s32.f32" for r in ("rni", "rmi", "rpi", "rpi.ftz")]
    forms += [f"{r}.{to}.f32" for r in ("rn", "rz", "rn.relu") for to in ("bf16", "f16x2", "bf16x2")]
    forms += ["f32.f16", "f32.bf16", "f64.f32", "f64.f16", "rn.f16.f64", "rn.bf16.f64", "rzi.s32.bf16", "sat.f32.f32"]
    forms += ["ftz.f32.f32", "rna.tf32.f32", "rn.tf32.f32", "rz.tf32.f32", "rn.bf16.f16", "rn.f16.bf16"]
    for small in ("e4m3x2", "e5m2x2"):
        forms += [f"rn.satfinite.{small}.f32", f"rn.satfinite.{small}.f16x2", f"rn.f16x2.{small}"]
    return [conversion(f"cvt.{form}") for form in forms]


def atomic(mnemonic, kind, function, operands=1, **options):
    """Each thread updates a word of its own that holds `a`. It must get `a` back, and leave the function's value."""
    bits, space = register_bits(kind), mnemonic.split(".")[1]
    place = "[own]" if space == "shared" else "[z]"
    body = f"mad.wide.u32 z, t, 8, g; st.{space}.b{bits} {place}, a;"
    body += f"{mnemonic} old, {place}, {', '.join('bc'[:operands])}; ld.volatile.{space}.b{bits} d, {place};"
    probe = scalar(body, " ".join([kind] * (operands + 2)), function, name=mnemonic, **options)
    probe.outputs["old"] = probe.inputs["a"]
    probe.memory = np.zeros(probe.threads, np.uint64)
    return probe


def float_sum(kind, flush):
    form = FORMATS[element_of(kind)]

    def add(a, b):
        result = 0
        for shift in range(0, register_bits(kind), form.bits):
            x, y = ((bits >> shift) % (2 * form.sign) for bits in (a, b))
            x, y = (form.decode(form.flushed(bits) if flush else bits) for bits in (x, y))
            result |= rounded(form, exact.multiply_add(x, 1.0, y, "rn"), ["ftz"] * flush) << shift
        return result

    return add


def atomics():
    for space in ("global", "shared"):
        yield atomic(f"atom.{space}.add.u32", "u32", operator.add)
        yield atomic(f"atom.{space}.min.s32", "s32", min)
        yield atomic(f"atom.{space}.max.u64", "u64", max)
        yield atomic(f"atom.{space}.cas.b32", "b32", lambda a, b, c: c if a == b else a, 2)
        yield atomic(f"atom.{space}.add.f32", "f32", float_sum("f32", space == "global"), alike=any_nan("f32"))
    yield atomic("atom.global.acq_rel.gpu.xor.b64", "b64", operator.xor)
    yield atomic("atom.global.exch.b32", "b32", lambda a, b: b)
    yield atomic("atom.global.cas.b16", "b16", lambda a, b, c: c if a == b else a, 2)
    yield atomic("atom.global.inc.u32", "u32", lambda a, b: 0 if a >= b else a + 1)
    yield atomic("atom.global.dec.u32", "u32", lambda a, b: b if a == 0 or a > b else a - 1)
    for kind in ("f64", "f16", "bf16", "f16x2", "bf16x2"):
        mnemonic = f"atom.global.add{'' if kind == 'f64' else '.noftz'}.{kind}"
        yield atomic(mnemonic, kind, float_sum(kind, False), alike=any_nan(kind))


def probes():
    for kind in ("s16", "u16", "s32", "u32", "s64", "u64"):
        yield from integer_arithmetic(kind)
    for bits in (16, 32, 64):
        yield from bit_operations(bits)
    yield from other_integer_operations()
    for kind in ("f32", "f64", "f16", "f16x2", "bf16", "bf16x2"):
        yield from float_operations(kind)
    yield from approximations()
    yield from conversions()
    yield from atomics()
