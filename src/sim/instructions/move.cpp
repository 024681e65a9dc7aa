// Moves, comparisons, selections and conversions: the instructions that take both integers and floats.
#include <algorithm>
#include <cmath>

#include "sim/instructions/lanewise.h"

namespace tegula::sim {
namespace {

using U = uint64_t;

Action move(Decoder& d) {
  const Type t = d.type();
  const std::vector<Reg> results = d.results(), sources = d.sources(t);
  const int pieces = int(std::max(results.size(), sources.size()));
  if (pieces == 1) {
    d.setRole(Instruction::Role::Copy);
    return lanewise({results[0], {sources[0]}}, [](U a) { return a; });
  }
  d.require(std::min(results.size(), sources.size()) == 1 && (pieces == 2 || pieces == 4) && t.bits >= 8 * pieces,
            "it packs or unpacks two or four pieces");
  const Type piece{Type::Kind::Bits, uint8_t(t.bits / pieces)};
  return act([=](Warp& warp, Lanes lanes) {
    for (const int lane : EachLane{lanes}) {
      U whole = warp.value(sources[0])[lane];
      if (sources.size() > 1) whole = piece.extend(whole);
      for (int i = 1; i < sources.size(); ++i) whole |= piece.extend(warp.value(sources[i])[lane]) << i * piece.bits;
      for (int i = 0; i < results.size(); ++i) warp.row(results[i])[lane] = whole >> i * piece.bits;
    }
  });
}

// A comparison is the set of relations in which it holds.
struct Comparison {
  enum Relation { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };
  int relations;
  FloatMode mode;
  int logic;  // and, or, xor with a further predicate; -1 for none

  Comparison(Decoder& d, Type type)
      : mode{.type = type, .flush = d.take("ftz")}, logic(d.takeOne({"and", "or", "xor"})) {
    static constexpr int kUnsigned[] = {Less, Less | Equal, Greater, Greater | Equal};
    const int asUnsigned = d.takeOne({"lo", "ls", "hi", "hs"});
    relations = asUnsigned >= 0 ? kUnsigned[asUnsigned]
                                : 1 + d.requireOne({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ",
                                                    "leu", "gtu", "neu", "geu"});
  }

  bool holds(U a, U b) const {
    const Type t = mode.type;
    if (!t.isFloat()) return (relations & (t.less(a, b) ? Less : t.less(b, a) ? Greater : Equal)) != 0;
    const double x = mode.decode(a), y = mode.decode(b);
    return (relations & (x < y ? Less : x > y ? Greater : x == y ? Equal : Unordered)) != 0;
  }

  bool combine(bool value, bool other) const {
    return logic < 0 ? value : logic == 0 ? value && other : logic == 1 ? value || other : value != other;
  }
};

Action setPredicate(Decoder& d) {
  const Type t = d.type();
  const Comparison comparison(d, t);
  const std::vector<Reg> results = d.results();
  const Reg left = d.source(t), right = d.source(t);
  if (results.size() == 1 && comparison.logic < 0) {
    return lanewise({results[0], {left, right}}, [=](U a, U b) -> U { return comparison.holds(a, b); });
  }
  const Condition other = comparison.logic >= 0 ? d.condition() : Condition{};
  return act([=](Warp& warp, Lanes lanes) {
    const Lanes others = warp.holds(other);
    for (const int lane : EachLane{lanes}) {
      const U a = warp.value(left)[lane], b = warp.value(right)[lane];
      const bool first = comparison.holds(a, b), second = t.count == 2 ? comparison.holds(a >> 16, b >> 16) : !first;
      warp.row(results[0])[lane] = comparison.combine(first, (others >> lane & 1) != 0);
      if (results.size() > 1) warp.row(results[1])[lane] = comparison.combine(second, (others >> lane & 1) != 0);
    }
  });
}

Action setValue(Decoder& d) {
  const Type to = d.type(), from = d.type();
  const Comparison comparison(d, from);
  LanewiseOperands operands = takeOperands(d, 2, from);
  const Condition other = comparison.logic >= 0 ? d.condition() : Condition{};
  operands.sources[2] = other.reg;
  const U truth = to.isFloat() ? FloatMode{to}.encode(1) : lowMask(to.bits / from.count);
  return lanewise(operands, [=](U a, U b, U c) {
    U packed = 0;
    for (int shift = 0; shift < 16 * from.count; shift += 16) {
      if (comparison.combine(comparison.holds(a >> shift, b >> shift), (c & 1) != other.negated))
        packed |= truth << shift;
    }
    return packed;
  });
}

Action select(Decoder& d) {
  LanewiseOperands operands = takeOperands(d, 2, d.type());
  const Condition condition = d.condition();
  operands.sources[2] = condition.reg;
  if (condition.negated) std::swap(operands.sources[0], operands.sources[1]);
  return lanewise(operands, [](U a, U b, U c) { return (c & 1) != 0 ? a : b; });
}

Action selectBySign(Decoder& d) {
  LanewiseOperands operands = takeOperands(d, 2, d.type());
  const FloatMode mode{.type = d.type(), .flush = d.take("ftz")};
  operands.sources[2] = d.source(mode.type);
  return lanewise(operands,
                  [=](U a, U b, U c) { return (mode.type.isFloat() ? mode.decode(c) >= 0 : int32_t(c) >= 0) ? a : b; });
}

U largestOf(Type t) { return lowMask(t.bits - t.isSigned()); }
U smallestOf(Type t) { return t.isSigned() ? ~largestOf(t) : 0; }

U saturateInteger(Type to, Type from, U a) {
  if (from.less(a, 0)) return std::max(int64_t(from.extend(a)), int64_t(smallestOf(to)));
  return std::min(from.extend(a), largestOf(to));
}

// `mode` counts .rni, .rzi, .rmi and .rpi.
double roundToInteger(int mode, double a) {
  return mode == 0 ? std::nearbyint(a) : mode == 1 ? std::trunc(a) : mode == 2 ? std::floor(a) : std::ceil(a);
}

U floatToInteger(Type to, Type from, double a) {
  if (std::isnan(a)) return to.bits == 64 || from.bits == 64 ? to.extend(U(1) << (to.bits - 1)) : 0;
  if (a >= double(largestOf(to))) return largestOf(to);
  if (a <= double(int64_t(smallestOf(to)))) return smallestOf(to);
  return a < 0 ? U(int64_t(a)) : U(a);
}

Action convertFloats(Decoder& d, const FloatMode& to, const FloatMode& from, int integerRounding) {
  if (from.type.kind == Type::Kind::BF16 && to.type.kind == Type::Kind::F32 && !to.flush && !to.saturate) {
    return lanewise(d, from.type, [](U a) { return a << 16; });  // which keeps a NaN's payload
  }
  const bool twoSources = to.type.count > from.type.count;
  LanewiseOperands operands = takeOperands(d, twoSources ? 2 : 1, from.type);
  return lanewise(operands, [=](U a, U b) {
    const auto convert = [&](U bits) {
      const double value = from.decode(bits);
      return to.encode(integerRounding >= 0 ? roundToInteger(integerRounding, value) : value);
    };
    if (to.type.count == 1) return convert(a);
    return convert(twoSources ? a : a >> from.type.bits) << to.type.bits | convert(twoSources ? b : a);
  });
}

Action convert(Decoder& d) {
  const Type to = d.valueType(), from = d.valueType();
  const int integerRounding = d.takeOne({"rni", "rzi", "rmi", "rpi"});
  FloatMode output = d.floatMode(to);
  const FloatMode input{.type = from, .flush = output.flush && from.kind == Type::Kind::F32};
  output.flush &= to.kind == Type::Kind::F32;
  if (to.isFloat() && from.isFloat()) return convertFloats(d, output, input, integerRounding);
  if (to.isFloat()) {
    return lanewise(d, from, [=](U a) {
      const bool negative = from.less(a, 0);
      return output.encode(output.fromInteger(negative ? -from.extend(a) : from.extend(a), negative));
    });
  }
  if (from.isFloat()) {
    d.require(integerRounding >= 0, "it needs one of .rni, .rzi, .rmi, .rpi");
    return lanewise(d, from,
                    [=](U a) { return floatToInteger(to, from, roundToInteger(integerRounding, input.decode(a))); });
  }
  if (output.saturate) return lanewise(d, from, [=](U a) { return saturateInteger(to, from, a); });
  return lanewise(d, from, [=](U a) { return to.extend(from.extend(a)); });
}

Action convertAndPack(Decoder& d) {
  d.requireOne({"sat"});
  const Type to = d.valueType(), from = d.valueType();
  d.require(to.bits <= 16, "it packs 8 or 16 bits");
  const bool shiftsThird = d.take("b32");
  return lanewise(takeOperands(d, shiftsThird ? 3 : 2), [=](U a, U b, U c) {
    const auto narrow = [&](U value) { return saturateInteger(to, from, value) & lowMask(to.bits); };
    return ((shiftsThird ? c << to.bits : 0) | narrow(a)) << to.bits | narrow(b);
  });
}

constexpr Rule kRules[] = {
    {"mov", move},          {"setp", setPredicate},       {"set", setValue}, {"selp", select},
    {"slct", selectBySign}, {"cvt.pack", convertAndPack}, {"cvt", convert},
};

}  // namespace

Rules moveRules() { return kRules; }

}  // namespace tegula::sim
