// Float arithmetic. Approximate instructions give the correctly rounded result.
#include <cmath>

#include "sim/instructions/lanewise.h"

namespace tegula::sim {
namespace {

using U = uint64_t;
using Mode = const FloatMode&;

// Applies a function of doubles to each element of one to three registers.
template <class Function>
Action floatwise(Decoder& d, int sources, FloatMode mode, Function function) {
  return lanewise(takeOperands(d, sources, mode.type), [=](U a, U b, U c) {
    U packed = 0;
    for (int shift = 0; shift < mode.type.bits * mode.type.count; shift += mode.type.bits) {
      const auto in = [&](U bits, int index) { return index < sources ? mode.decode(bits >> shift) : 0.0; };
      packed |= mode.encode(function(mode, in(a, 0), in(b, 1), in(c, 2))) << shift;
    }
    return packed;
  });
}

template <class Function>
Action floatwise(Decoder& d, int sources, Function function) {
  return floatwise(d, sources, d.floatMode(d.type()), function);
}

Action multiplyAdd(Decoder& d) {
  return floatwise(d, 3, [](Mode m, double a, double b, double c) { return m.multiplyAdd(a, b, c); });
}

Action divide(Decoder& d) {
  const bool byReciprocal = d.takeOne({"full", "approx"}) == 1;
  return floatwise(d, 2, [=](Mode m, double a, double b, double) {
    return byReciprocal && std::fabs(b) > 0x1p126 ? a * std::copysign(0.0, b) : m.divide(a, b);
  });
}

Action unary(Decoder& d, double (*function)(Mode, double)) {
  const bool approximate = d.take("approx");
  const FloatMode mode = d.floatMode(d.type());
  if (approximate && mode.flush && mode.type.bits == 64) {  // these see and give only the upper word
    return lanewise(d, mode.type,
                    [=](U a) { return mode.encode(function(mode, mode.decode(a >> 32 << 32))) >> 32 << 32; });
  }
  return floatwise(d, 1, mode, [=](Mode m, double a, double, double) { return function(m, a); });
}

Action extreme(Decoder& d, bool greatest) {
  const bool keepNan = d.take("NaN"), magnitudes = d.take("abs"), xorSigns = d.take("xorsign");
  return floatwise(d, 2, [=](Mode, double a, double b, double) -> double {
    if (keepNan && (std::isnan(a) || std::isnan(b))) return NAN;
    const double sign = xorSigns && std::signbit(a) != std::signbit(b) ? -1 : 1;
    if (magnitudes) a = std::fabs(a), b = std::fabs(b);
    return sign * (greatest ? maximumOf(a, b) : minimumOf(a, b));
  });
}

U signBitsOf(Type t) { return (t.count == 2 ? U(1) << t.bits | 1 : 1) << (t.bits - 1); }

Action changeSign(Decoder& d, bool clear) {
  const Type t = d.type();
  if (d.take("ftz")) {
    return floatwise(d, 1, {.type = t, .flush = true},
                     [=](Mode, double a, double, double) { return clear ? std::fabs(a) : -a; });
  }
  return lanewise(d, t, [=, signs = signBitsOf(t)](U a) { return clear ? a & ~signs : a ^ signs; });
}

Action copySign(Decoder& d) {
  const Type t = d.type();
  return lanewise(d, t, [signs = signBitsOf(t)](U sign, U value) { return (sign & signs) | (value & ~signs); });
}

Action testProperty(Decoder& d) {
  const int property = d.requireOne({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const FloatMode mode{d.type()};
  return lanewise(d, mode.type, [=](U bits) -> U {
    const double a = mode.decode(bits);
    const bool subnormal = a != 0 && std::fabs(a) < (mode.type.bits == 64 ? 0x1p-1022 : 0x1p-126);
    const bool holds[] = {
        std::isfinite(a), std::isinf(a), !std::isnan(a), std::isnan(a), std::isfinite(a) && !subnormal, subnormal};
    return holds[property];
  });
}

constexpr Rule kRules[] = {
    {"add", [](Decoder& d) { return floatwise(d, 2, [](Mode m, double a, double b, double) { return m.add(a, b); }); }},
    {"sub",
     [](Decoder& d) { return floatwise(d, 2, [](Mode m, double a, double b, double) { return m.add(a, -b); }); }},
    {"mul",
     [](Decoder& d) { return floatwise(d, 2, [](Mode m, double a, double b, double) { return m.multiply(a, b); }); }},
    {"fma", multiplyAdd},
    {"mad", multiplyAdd},
    {"div", divide},
    {"min", [](Decoder& d) { return extreme(d, false); }},
    {"max", [](Decoder& d) { return extreme(d, true); }},
    {"neg", [](Decoder& d) { return changeSign(d, false); }},
    {"abs", [](Decoder& d) { return changeSign(d, true); }},
    {"copysign", copySign},
    {"testp", testProperty},
    {"rcp", [](Decoder& d) { return unary(d, [](Mode m, double a) { return m.divide(1, a); }); }},
    {"sqrt", [](Decoder& d) { return unary(d, [](Mode m, double a) { return m.squareRoot(a); }); }},
    {"rsqrt", [](Decoder& d) { return unary(d, [](Mode, double a) { return 1 / std::sqrt(a); }); }},
    {"ex2", [](Decoder& d) { return unary(d, [](Mode, double a) { return std::exp2(a); }); }},
    {"lg2", [](Decoder& d) { return unary(d, [](Mode, double a) { return std::log2(a); }); }},
    {"sin", [](Decoder& d) { return unary(d, [](Mode, double a) { return std::sin(a); }); }},
    {"cos", [](Decoder& d) { return unary(d, [](Mode, double a) { return std::cos(a); }); }},
    {"tanh", [](Decoder& d) { return unary(d, [](Mode, double a) { return std::tanh(a); }); }},
};

}  // namespace

Rules floatRules() { return kRules; }

}  // namespace tegula::sim
