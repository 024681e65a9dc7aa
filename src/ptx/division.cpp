// The method is that of Granlund and Montgomery: multiply by 2^k / d, rounded up, and shift right by k.
#include "ptx/division.h"

#include "ptx/integers.h"
#include "support/bits.h"

namespace tegula::ptx {
namespace {

__extension__ using Wide = unsigned __int128;

Reg instruction(Writer& ptx, const char* name, bool isSigned, Reg a, Reg b) {
  return ptx.pure(a.width, "$0.$1$2 $d, $3, $4;", name, isSigned ? "s" : "u", bitsIn(a.width), a, number(b));
}

Reg shiftSigned(Writer& ptx, Reg a, int count) {
  return count == 0 ? a : instruction(ptx, "shr", true, a, word(count));
}

Reg divideUnsigned(Writer& ptx, Reg x, uint64_t divisor) {
  const int bits = bitsIn(x.width), log = int(std::bit_width(divisor - 1));
  if (std::has_single_bit(divisor)) return shift(ptx, x, -log);
  if (ptx.possibleBits(x) <= lowMask(bits - 1)) {
    const Reg factor = constant(x.width, int64_t((Wide(1) << (bits - 1 + log)) / divisor + 1));
    return shift(ptx, multiplyHigh(ptx, x, factor, false), 1 - log);
  }
  // The factor has one bit more than the word, which the addition stands for.
  const Reg factor = constant(x.width, int64_t((((Wide(1) << log) - divisor) << bits) / divisor + 1));
  const Reg high = multiplyHigh(ptx, x, factor, false);
  return shift(ptx, add(ptx, high, shift(ptx, subtract(ptx, x, high), -1)), 1 - log);
}

Reg divideSigned(Writer& ptx, Reg x, uint64_t magnitude) {
  const int bits = bitsIn(x.width), log = int(std::bit_width(magnitude - 1));
  if (magnitude == 1 || ptx.possibleBits(x) <= lowMask(bits - 1)) return divideUnsigned(ptx, x, magnitude);
  const Reg sign = shiftSigned(ptx, x, bits - 1);
  if (std::has_single_bit(magnitude)) return shiftSigned(ptx, add(ptx, x, shift(ptx, sign, log - bits)), log);
  const Reg factor = constant(x.width, int64_t((Wide(1) << (bits - 1 + log)) / magnitude + 1));
  return subtract(ptx, shiftSigned(ptx, add(ptx, multiplyHigh(ptx, x, factor, true), x), log - 1), sign);
}

}  // namespace

Reg divide(Writer& ptx, Reg dividend, Reg divisor, bool isSigned) {
  if (!divisor.isConstant() || divisor.is(0)) return instruction(ptx, "div", isSigned, dividend, divisor);
  if (!isSigned) return divideUnsigned(ptx, dividend, ptx.possibleBits(divisor));
  if (divisor.offset > 0) return divideSigned(ptx, dividend, divisor.offset);
  return subtract(ptx, constant(dividend.width, 0), divideSigned(ptx, dividend, -uint64_t(divisor.offset)));
}

Reg remainder(Writer& ptx, Reg dividend, Reg divisor, bool isSigned) {
  if (!divisor.isConstant() || divisor.is(0)) return instruction(ptx, "rem", isSigned, dividend, divisor);
  return subtract(ptx, dividend, multiply(ptx, divide(ptx, dividend, divisor, isSigned), divisor));
}

}  // namespace tegula::ptx
