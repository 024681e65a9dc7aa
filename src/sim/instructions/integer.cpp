// Integer arithmetic, logic and bit fields.
#include <algorithm>

#include "sim/instructions/lanewise.h"

namespace tegula::sim {
namespace {

using U = uint64_t;
__extension__ using Wide = __int128;
__extension__ using UnsignedWide = unsigned __int128;

U saturateTo32(int64_t value) { return std::clamp<int64_t>(value, INT32_MIN, INT32_MAX); }

Type scalarType(Decoder& d) {
  const Type type = d.type();
  d.require(type.count == 1, "it takes no packed type");
  return type;
}

U highHalf(Type t, U a, U b) {
  if (t.bits < 64) return t.extend(a) * t.extend(b) >> t.bits;
  return U((t.isSigned() ? UnsignedWide(Wide(int64_t(a)) * int64_t(b)) : UnsignedWide(a) * b) >> 64);
}

// add, sub, mad and their carrying forms, where .cc or the opcode asks for the carry.
enum class Sum { Add, Subtract, MultiplyLow, MultiplyHigh };

Action carrying(Decoder& d, Type t, Sum sum, bool carryIn) {
  const bool carryOut = d.take("cc"), multiplies = sum >= Sum::MultiplyLow;
  const LanewiseOperands operands = takeOperands(d, multiplies ? 3 : 2);
  return act([=](Warp& warp, Lanes lanes) {
    for (const int lane : EachLane{lanes}) {
      const auto in = [&](int index) { return warp.value(operands.sources[index])[lane]; };
      const U first = !multiplies ? in(0) : sum == Sum::MultiplyLow ? in(0) * in(1) : highHalf(t, in(0), in(1));
      const Wide second = Wide(in(multiplies ? 2 : 1) & lowMask(t.bits)) + (carryIn ? warp.row(kCarry)[lane] & 1 : 0);
      const Wide total = Wide(first & lowMask(t.bits)) + (sum == Sum::Subtract ? -second : second);
      warp.row(operands.result)[lane] = U(total);
      if (carryOut) warp.row(kCarry)[lane] = U(total >> t.bits) & 1;
    }
  });
}

Action addOrSubtract(Decoder& d, bool subtract) {
  const Type t = d.type();
  if (d.has("cc")) return carrying(d, t, subtract ? Sum::Subtract : Sum::Add, false);
  const U sign = subtract ? -1 : 1;
  if (d.take("sat")) return lanewise(d, t, [=](U a, U b) { return saturateTo32(t.extend(a) + sign * t.extend(b)); });
  if (t.count == 1) return lanewise(d, t, [=](U a, U b) { return a + sign * b; });
  return lanewise(d, t, [=](U a, U b) { return ((a + sign * b) & 0xFFFF) | ((a >> 16) + sign * (b >> 16)) << 16; });
}

Action multiply(Decoder& d, bool adds, bool carryIn = false) {
  const Type t = scalarType(d);
  const bool high = d.requireOne({"hi", "lo", "wide"}) == 0;
  if (carryIn || d.has("cc")) return carrying(d, t, high ? Sum::MultiplyHigh : Sum::MultiplyLow, carryIn);
  LanewiseOperands operands = takeOperands(d, adds ? 3 : 2);
  if (!adds) operands.sources[2] = d.constant(0);
  if (high) return lanewise(operands, [=](U a, U b, U c) { return highHalf(t, a, b) + c; });
  return lanewise(operands, [=](U a, U b, U c) { return t.extend(a) * t.extend(b) + c; });
}

Action multiply24(Decoder& d, bool adds) {
  const Type t{scalarType(d).kind, 24};
  const int shift = 16 * d.requireOne({"lo", "hi"});
  LanewiseOperands operands = takeOperands(d, adds ? 3 : 2);
  if (!adds) operands.sources[2] = d.constant(0);
  return lanewise(operands, [=](U a, U b, U c) { return (t.extend(a) * t.extend(b) >> shift) + c; });
}

// Masked lanes may divide by zero, so it is no fault. PTX leaves the result open.
Action divide(Decoder& d, bool remainder) {
  const Type t = scalarType(d);
  return lanewise(d, t, [=](U a, U b) -> U {
    a = t.extend(a), b = t.extend(b);
    if (b == 0) return ~U(0);
    if (!t.isSigned()) return remainder ? a % b : a / b;
    if (int64_t(b) == -1) return remainder ? 0 : -a;
    return remainder ? int64_t(a) % int64_t(b) : int64_t(a) / int64_t(b);
  });
}

Action extreme(Decoder& d, bool greatest) {
  const Type t = d.type();
  const bool relu = d.take("relu");
  return lanewise(d, t, [=](U a, U b) {
    U packed = 0;
    for (int i = 0; i < t.count; ++i) {
      const U x = t.element(a, i), y = t.element(b, i), best = t.less(x, y) == greatest ? y : x;
      packed |= (relu && t.less(best, 0) ? 0 : best) << (i * t.bits);
    }
    return packed;
  });
}

Action shiftRight(Decoder& d) {
  const Type t = scalarType(d);
  return lanewise(d, t, [=](U a, uint32_t count) -> U {
    if (t.isSigned()) return int64_t(t.extend(a)) >> std::min(count, 63u);
    return count < 64 ? t.extend(a) >> count : 0;
  });
}

Action funnelShift(Decoder& d) {
  const bool left = d.requireOne({"r", "l"}) == 1, clamp = d.requireOne({"wrap", "clamp"}) == 1;
  return lanewise(d, d.type(), [=](uint32_t low, U high, uint32_t count) {
    count = clamp ? std::min(count, 32u) : count & 31;
    const U both = high << 32 | low;
    return left ? both << count >> 32 : both >> count;
  });
}

Action extractField(Decoder& d) {
  const Type t = scalarType(d);
  return lanewise(d, t, [=](U a, uint8_t position, uint8_t length) -> U {
    if (length == 0) return 0;
    a = t.extend(a);
    const U shifted = t.isSigned() ? U(int64_t(a) >> std::min<int>(position, 63)) : position < 64 ? a >> position : 0;
    return Type{t.kind, std::min<uint8_t>(length, 64)}.extend(shifted);
  });
}

Action insertField(Decoder& d) {
  return lanewise(d, d.type(), [](U field, U into, uint8_t position, uint8_t length) {
    if (position >= 64) return into;
    const U mask = lowMask(length) << position;
    return (into & ~mask) | (field << position & mask);
  });
}

Action findBit(Decoder& d) {
  const Type t = scalarType(d);
  const bool asShift = d.take("shiftamt");
  return lanewise(d, t, [=](U a) -> U {
    const int width = int(std::bit_width(t.less(a, 0) ? ~t.extend(a) : t.extend(a)));
    return width == 0 ? ~U(0) : asShift ? t.bits - width : width - 1;
  });
}

Action reverseBits(Decoder& d) {
  const Type t = scalarType(d);
  return lanewise(d, t, [=](U a) {
    U reversed = 0;
    for (int bit = 0; bit < t.bits; ++bit) reversed = reversed << 1 | (a >> bit & 1);
    return reversed;
  });
}

Action permuteBytes(Decoder& d) {
  // For each named mode, the selectors that the low two bits of the operand stand for.
  static constexpr uint16_t kModes[][4] = {
      {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123}, {0x0000, 0x1111, 0x2222, 0x3333},
      {0x3210, 0x3211, 0x3222, 0x3333}, {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232},
  };
  const int mode = d.takeOne({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  return lanewise(d, d.type(), [=](uint32_t low, U high, U selectors) {
    if (mode >= 0) selectors = kModes[mode][selectors & 3];
    U result = 0;
    for (int i = 0; i < 4; ++i, selectors >>= 4) {
      const auto byte = int8_t((high << 32 | low) >> (selectors & 7) * 8);
      result |= U(uint8_t((selectors & 8) != 0 ? byte >> 7 : byte)) << i * 8;
    }
    return result;
  });
}

Action lookUpLogic(Decoder& d) {
  const LanewiseOperands operands = takeOperands(d, 3, d.type());
  const int64_t table = d.integer(0, 255);
  return lanewise(operands, [=](U a, U b, U c) {
    U result = 0;
    for (int row = 0; row < 8; ++row) {
      if ((table >> row & 1) == 0) continue;
      result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
    }
    return result;
  });
}

Action dotProduct(Decoder& d, int terms) {
  const int skipped = terms == 2 ? 2 * d.requireOne({"lo", "hi"}) : 0;
  const Type left{d.type().kind, uint8_t(32 / terms)}, right{d.type().kind, 8};
  return lanewise(d, kB32, [=](U a, U b, U sum) {
    for (int i = 0; i < terms; ++i) sum += left.extend(a >> i * left.bits) * right.extend(b >> (skipped + i) * 8);
    return sum;
  });
}

Action extendField(Decoder& d) {
  const bool clamp = d.requireOne({"wrap", "clamp"}) == 1;
  const Type t = scalarType(d);
  return lanewise(d, t, [=](U a, uint32_t length) -> U {
    length = clamp ? std::min(length, 32u) : length & 31;
    return length == 0 ? 0 : Type{t.kind, uint8_t(length)}.extend(a);
  });
}

Action makeMask(Decoder& d) {
  const bool clamp = d.requireOne({"wrap", "clamp"}) == 1;
  return lanewise(d, d.type(), [=](uint32_t position, uint32_t length) {
    const auto limit = [&](uint32_t count) { return int(clamp ? std::min(count, 32u) : count & 31); };
    return lowMask(limit(length)) << limit(position);
  });
}

// For an operation of one or more values and their type.
template <auto Operation>
Action typed(Decoder& d) {
  const Type t = scalarType(d);
  if constexpr (std::is_invocable_v<decltype(Operation), Type, U>) {
    return lanewise(d, t, [=](U a) -> U { return Operation(t, a); });
  } else {
    return lanewise(d, t, [=](U a, U b, U c) -> U { return Operation(t, a, b, c); });
  }
}

U magnitude(Type t, U a) { return t.less(a, 0) ? -a : a; }
U logicalNot(Type t, U a) { return t.extend(a) == 0; }
U countOnes(Type t, U a) { return std::popcount(a & lowMask(t.bits)); }
U countLeadingZeros(Type t, U a) { return t.bits - std::bit_width(a & lowMask(t.bits)); }
U addDistance(Type t, U a, U b, U c) { return c + (t.less(a, b) ? b - a : a - b); }

constexpr Rule kRules[] = {
    {"add", [](Decoder& d) { return addOrSubtract(d, false); }},
    {"sub", [](Decoder& d) { return addOrSubtract(d, true); }},
    {"addc", [](Decoder& d) { return carrying(d, d.type(), Sum::Add, true); }},
    {"subc", [](Decoder& d) { return carrying(d, d.type(), Sum::Subtract, true); }},
    {"mul", [](Decoder& d) { return multiply(d, false); }},
    {"mad", [](Decoder& d) { return multiply(d, true); }},
    {"madc", [](Decoder& d) { return multiply(d, true, true); }},
    {"mul24", [](Decoder& d) { return multiply24(d, false); }},
    {"mad24", [](Decoder& d) { return multiply24(d, true); }},
    {"div", [](Decoder& d) { return divide(d, false); }},
    {"rem", [](Decoder& d) { return divide(d, true); }},
    {"min", [](Decoder& d) { return extreme(d, false); }},
    {"max", [](Decoder& d) { return extreme(d, true); }},
    {"neg", [](Decoder& d) { return lanewise(d, d.type(), [](U a) { return -a; }); }},
    {"not", [](Decoder& d) { return lanewise(d, d.type(), [](U a) { return ~a; }); }},
    {"and", [](Decoder& d) { return lanewise(d, d.type(), [](U a, U b) { return a & b; }); }},
    {"or", [](Decoder& d) { return lanewise(d, d.type(), [](U a, U b) { return a | b; }); }},
    {"xor", [](Decoder& d) { return lanewise(d, d.type(), [](U a, U b) { return a ^ b; }); }},
    {"shl", [](Decoder& d) { return lanewise(d, d.type(), [](U a, uint32_t n) { return n < 64 ? a << n : 0; }); }},
    {"shr", shiftRight},
    {"shf", funnelShift},
    {"abs", typed<magnitude>},
    {"cnot", typed<logicalNot>},
    {"popc", typed<countOnes>},
    {"clz", typed<countLeadingZeros>},
    {"sad", typed<addDistance>},
    {"bfe", extractField},
    {"bfi", insertField},
    {"bfind", findBit},
    {"brev", reverseBits},
    {"bmsk", makeMask},
    {"szext", extendField},
    {"prmt", permuteBytes},
    {"lop3", lookUpLogic},
    {"dp4a", [](Decoder& d) { return dotProduct(d, 4); }},
    {"dp2a", [](Decoder& d) { return dotProduct(d, 2); }},
};

}  // namespace

Rules integerRules() { return kRules; }

}  // namespace tegula::sim
