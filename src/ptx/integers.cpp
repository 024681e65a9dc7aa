#include "ptx/integers.h"

#include "support/bits.h"

namespace tegula::ptx {
namespace {

// A constant goes second, and two registers in one order, so that value numbering sees through commuting.
void order(Reg& a, Reg& b) {
  if (a.isConstant() || (!b.isConstant() && b.id < a.id)) std::swap(a, b);
}

uint64_t possibleBitsOfProduct(uint64_t a, uint64_t b) {
  if (std::has_single_bit(b)) return a << std::countr_zero(b);
  return lowMask(int(std::bit_width(a) + std::bit_width(b))) & ~lowMask(std::countr_zero(a) + std::countr_zero(b));
}

Reg logic(Writer& ptx, std::string_view operation, Reg a, Reg b, uint64_t possible) {
  if (a.width == Width::Pred) return ptx.pure(a.width, "$0.pred $d, $1, $2;", operation, a, b);
  return ptx.knowing(ptx.pure(a.width, "$0.b$1 $d, $2, $3;", operation, bitsIn(a.width), a, number(b)), possible);
}

// Takes from `a` the part of its offset that can be added after extension instead: that which cannot carry into the
// sign or out of the word.
int64_t takeOffset(const Writer& ptx, Reg& a, bool isSigned) {
  const int64_t offset = a.offset;
  if (a.isConstant()) {
    a.offset = 0;
    return isSigned ? offset : int64_t(uint32_t(offset));
  }
  const uint64_t possible = ptx.possibleBits(a.base());
  if (offset < 0 || ((possible & offset) != 0 && possible + offset > lowMask(31))) return 0;
  a.offset = 0;
  return offset;
}

}  // namespace

Reg add(Writer& ptx, Reg a, Reg b) {
  order(a, b);
  if (b.isConstant()) return a.plus(b.offset);
  const Reg sum = ptx.pure(a.width, "add.s$0 $d, $1, $2;", bitsIn(a.width), a.base(), b.base());
  return ptx.knowing(sum, possibleBitsOfSum(ptx.possibleBits(a.base()), ptx.possibleBits(b.base())))
      .plus(a.offset)
      .plus(b.offset);
}

Reg subtract(Writer& ptx, Reg a, Reg b) {
  const auto offset = int64_t(uint64_t(a.offset) - uint64_t(b.offset));
  if (b.isConstant()) return a.base().plus(offset);
  const int zeros = std::countr_zero(ptx.possibleBits(a.base()) | ptx.possibleBits(b.base()));
  const Reg difference = ptx.pure(a.width, "sub.s$0 $d, $1, $2;", bitsIn(a.width), number(a.base()), b.base());
  return ptx.knowing(difference, ~lowMask(zeros)).plus(offset);
}

Reg multiply(Writer& ptx, Reg a, Reg b) {
  order(a, b);
  if (b.is(0)) return b;
  if (b.is(1)) return a;
  int64_t offset = 0;
  if (b.isConstant()) {
    offset = int64_t(uint64_t(a.offset) * uint64_t(b.offset));
    if (a.isConstant()) return constant(a.width, offset);
    a = a.base();
  }
  const Reg product = b.isConstant() && isPowerOfTwo(b.offset)
                          ? ptx.pure(a.width, "shl.b$0 $d, $1, $2;", bitsIn(a.width), a, log2Ceil(b.offset))
                          : ptx.pure(a.width, "mul.lo.s$0 $d, $1, $2;", bitsIn(a.width), a, number(b));
  // Only a constant's single bit is sure to be set, but a product with zero sets no bit either.
  return ptx.knowing(product, possibleBitsOfProduct(ptx.possibleBits(a), ptx.possibleBits(b))).plus(offset);
}

Reg bitAnd(Writer& ptx, Reg a, Reg b) {
  order(a, b);
  const uint64_t possible = ptx.possibleBits(a) & ptx.possibleBits(b);
  if (a.isConstant() || possible == 0) return constant(a.width, int64_t(possible));
  if (a == b || (b.isConstant() && possible == ptx.possibleBits(a))) return a;
  return logic(ptx, "and", a, b, possible);
}

Reg bitOr(Writer& ptx, Reg a, Reg b) {
  order(a, b);
  if (a.isConstant()) return constant(a.width, a.offset | b.offset);
  if (a == b || b.is(0)) return a;
  if (a.width == Width::Pred && b.is(1)) return b;
  return logic(ptx, "or", a, b, ptx.possibleBits(a) | ptx.possibleBits(b));
}

Reg bitXor(Writer& ptx, Reg a, Reg b) {
  order(a, b);
  if (a.isConstant()) return constant(a.width, a.offset ^ b.offset);
  if (b.is(0)) return a;
  if (a.width == Width::Pred && b.is(1)) return ptx.pure(Width::Pred, "not.pred $d, $0;", a);
  return logic(ptx, "xor", a, b, ptx.possibleBits(a) | ptx.possibleBits(b));
}

Reg negate(Writer& ptx, Reg predicate) { return bitXor(ptx, predicate, truth(true)); }

Reg shift(Writer& ptx, Reg a, int distance) {
  if (distance >= 0) return multiply(ptx, a, constant(a.width, int64_t(uint64_t(1) << distance)));
  const uint64_t possible = ptx.possibleBits(a) >> -distance;
  if (a.isConstant() || possible == 0) return constant(a.width, int64_t(possible));
  return ptx.knowing(ptx.pure(a.width, "shr.u$0 $d, $1, $2;", bitsIn(a.width), a, -distance), possible);
}

Reg addScaled(Writer& ptx, Reg base, Reg index, bool isSigned, int scale) {
  const int64_t offset = takeOffset(ptx, index, isSigned) * scale;
  if (index.isConstant()) return base.plus(offset);
  // ptxas makes one instruction of these two, but several of a mad.wide whose product is shared.
  const Reg scaled = ptx.pure(Width::B64, "mul.wide.$032 $d, $1, $2;", isSigned ? "s" : "u", index, scale);
  return add(ptx, base, scaled).plus(offset);
}

// ptxas fuses a 32-bit mul.hi with the next addition, and may then add another register if it has to spill.
Reg multiplyHigh(Writer& ptx, Reg a, Reg b, bool isSigned) {
  const char* sign = isSigned ? "s" : "u";
  if (a.width == Width::B64) return ptx.pure(a.width, "mul.hi.$064 $d, $1, $2;", sign, a, number(b));
  return ptx.pure(a.width, "mov.b64 {_, $d}, $0;",
                  ptx.pure(Width::B64, "mul.wide.$032 $d, $1, $2;", sign, a, number(b)));
}

Reg extend(Writer& ptx, Reg a, bool isSigned) {
  const int64_t offset = takeOffset(ptx, a, isSigned);
  if (a.isConstant()) return constant(Width::B64, offset);
  const uint64_t possible = ptx.possibleBits(a);
  const Reg wide = ptx.pure(Width::B64, isSigned ? "cvt.s64.s32 $d, $0;" : "cvt.u64.u32 $d, $0;", a);
  return ptx.knowing(wide, isSigned ? signExtend(possible, 32) : possible).plus(offset);
}

Reg truncate(Writer& ptx, Reg a) {
  if (a.isConstant()) return word(a.offset);
  return ptx.knowing(ptx.pure(Width::B32, "cvt.u32.u64 $d, $0;", a.base()), ptx.possibleBits(a.base())).plus(a.offset);
}

Reg compare(Writer& ptx, std::string_view test, bool isSigned, Reg a, Reg b) {
  if (a.isConstant() && b.isConstant()) {
    const bool less = isSigned ? a.offset < b.offset : uint64_t(a.offset) < uint64_t(b.offset);
    return truth(a == b ? test == "le" || test == "eq" : test == "ne" || (less && test != "eq"));
  }
  return ptx.pure(Width::Pred, "setp.$0.$1$2 $d, $3, $4;", test, isSigned ? "s" : "u", bitsIn(a.width), a, number(b));
}

Reg select(Writer& ptx, Reg predicate, Reg ifTrue, Reg ifFalse) {
  if (predicate.isConstant() || ifTrue == ifFalse) return predicate.is(0) ? ifFalse : ifTrue;
  if (ifTrue.width == Width::Pred) {
    const Reg taken = bitAnd(ptx, predicate, ifTrue);
    return bitOr(ptx, taken, bitAnd(ptx, negate(ptx, predicate), ifFalse));
  }
  const Reg chosen = ptx.pure(ifTrue.width, "selp.b$0 $d, $1, $2, $3;", bitsIn(ifTrue.width), number(ifTrue),
                              number(ifFalse), predicate);
  return ptx.knowing(chosen, ptx.possibleBits(ifTrue) | ptx.possibleBits(ifFalse));
}

}  // namespace tegula::ptx
