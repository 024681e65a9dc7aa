#include "ptx/small_floats.h"

#include <cmath>

#include "support/bits.h"

namespace tegula::ptx {
namespace {

constexpr int64_t kInfinityBits = 0x7F800000;

Reg float32(double value) { return constantOf(DType::F32, floatBits(DType::F32, value)); }
Reg inBothHalves(uint32_t half) { return word(half << 16 | half); }
Reg magnitudeOf(Writer& ptx, Reg x) { return bitAnd(ptx, x, word(lowMask(31))); }
Reg isNan(Writer& ptx, Reg x) { return compare(ptx, "lt", false, word(kInfinityBits), magnitudeOf(ptx, x)); }

// To nearest even. A carry runs on into the exponent, as it should.
Reg withoutLowBits(Writer& ptx, Reg x, int count) {
  const Reg isOdd = bitAnd(ptx, shift(ptx, x, -count), word(1));
  return shift(ptx, add(ptx, x, isOdd).plus(int64_t(lowMask(count - 1))), -count);
}

}  // namespace

Reg roundedToOdd(Writer& ptx, Reg down, Reg up) {
  return select(ptx, compare(ptx, "ne", false, bitAnd(ptx, down, word(1)), word(0)), down, up);
}

Reg narrowToBFloat16(Emitter& e, Reg x, bool truncates) {
  const Reg kept = truncates ? shift(e.ptx, x, -16) : withoutLowBits(e.ptx, x, 16);
  return e.packer.toHalf(select(e.ptx, isNan(e.ptx, x), word(0x7FFF), kept));
}

Reg narrowToFloat8(Writer& ptx, Reg x, DType to) {
  const FloatFormat narrow = floatFormat(to);
  const int dropped = kFloat32.mantissaBits - narrow.mantissaBits, bias = int(lowMask(narrow.exponentBits - 1));
  const double largest = decodeFloat(narrow, encodeFloat(narrow, INFINITY, Rounding::NearestEven, true));
  const Reg size = ptx.pure(Width::B32, "min.u32 $d, $0, $1;", magnitudeOf(ptx, x), number(float32(largest)));
  const Reg normal = withoutLowBits(ptx, size, dropped).plus(-((127 - bias) << narrow.mantissaBits));

  // In a sum with this, the last bit is worth the least subnormal.
  const Reg pivot = float32(std::ldexp(1, 1 - bias + dropped));
  const Reg subnormal = subtract(ptx, ptx.pure(Width::B32, "add.rn.f32 $d, $0, $1;", size, pivot), pivot);
  const Reg bits = select(ptx, compare(ptx, "lt", false, size, float32(std::ldexp(1, 1 - bias))), subnormal, normal);
  const Reg sign = bitAnd(ptx, shift(ptx, x, -24), word(0x80));
  return ptx.knowing(select(ptx, isNan(ptx, x), word(0x7F), bitOr(ptx, bits, sign)), 0xFF);
}

Reg widenFloat8Pair(Emitter& e, Reg packed, int firstByte, DType from) {
  Writer& ptx = e.ptx;
  if (e.target.hasFloat8) {
    const Reg both = e.packer.toHalf(shift(ptx, packed, -8 * firstByte));
    return ptx.pure(Width::B32, "cvt.rn.f16x2.$0 $d, $1;", from == DType::F8E4 ? "e4m3x2" : "e5m2x2", both);
  }
  // An e5m2 is the high byte of an f16. An e4m3 is one bit further down, and then 2^8 too small.
  const Reg high = ptx.pure(Width::B32, "prmt.b32 $d, $0, 0, $1;", packed, firstByte == 0 ? "0x1404" : "0x3424");
  if (from == DType::F8E5) return high;
  const Reg size = bitAnd(ptx, shift(ptx, high, -1), inBothHalves(0x3F80));
  const Reg nan = bitAnd(ptx, add(ptx, size, inBothHalves(0x80)), inBothHalves(0x4000));  // all ones carry
  const Reg bits = bitOr(ptx, bitOr(ptx, size, nan), bitAnd(ptx, high, inBothHalves(0x8000)));
  return ptx.pure(Width::B32, "mul.rn.f16x2 $d, $0, $1;", bits, inBothHalves(floatBits(DType::F16, 256)));
}

}  // namespace tegula::ptx
