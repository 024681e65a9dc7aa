// Uses what is proved about the size of integers.
//
//   arange(0, 64) < 64   =>  true              x / 8   =>  x >> 3     where x >= 0
//   min(arange(0, 8), 9) =>  arange(0, 8)      x % 8   =>  x & 7      where x >= 0
//                                              x % n   =>  x          where 0 <= x < n
//
// A division of 64 bits is a subroutine, so one whose operands fit is done in 32.
#include "analysis/range.h"
#include "ir/builder.h"
#include "opt/passes.h"
#include "support/bits.h"

namespace tegula {
namespace {

Value* narrowDivision(Op& op, Interval a, Interval b) {
  if (bitWidth(op.type().dtype) < 64 || a.high > INT32_MAX || b.low < INT32_MIN || b.high > INT32_MAX) return nullptr;
  Builder builder = Builder::before(op);
  Value *dividend = builder.cast(op.operand(0), DType::I32), *divisor = builder.cast(op.operand(1), DType::I32);
  return builder.cast(builder.binary(op.opcode, dividend, divisor), op.type().dtype);
}

Value* foldDivision(Op& op, Interval a, Interval b) {
  if (!a.isNonNegative()) return nullptr;
  if (op.is(Opcode::Rem) && a.high < b.low) return op.operand(0);
  const auto divisor = int64_t(b.low);
  if (!b.isSingle() || !isPowerOfTwo(divisor)) return narrowDivision(op, a, b);
  Builder builder = Builder::before(op);
  Value* constant = builder.constant(op.type(), op.is(Opcode::Rem) ? divisor - 1 : log2Ceil(divisor));
  return builder.binary(op.is(Opcode::Rem) ? Opcode::And : Opcode::Shr, op.operand(0), constant);
}

Value* foldExtreme(const Op& op, Interval a, Interval b) {
  if (a.high > b.low && b.high > a.low) return nullptr;
  return op.operand((a.high <= b.low) == op.is(Opcode::Min) ? 0 : 1);
}

Value* fold(Op& op, const Ranges& ranges) {
  const Interval result = ranges.of(op.result());
  if (result.isSingle()) return Builder::before(op).constant(op.type(), uint64_t(result.low));
  switch (op.opcode) {
    case Opcode::Div:
    case Opcode::Rem: return foldDivision(op, ranges.ofOperand(op, 0), ranges.ofOperand(op, 1));
    case Opcode::Min:
    case Opcode::Max: return foldExtreme(op, ranges.ofOperand(op, 0), ranges.ofOperand(op, 1));
    case Opcode::Abs: return ranges.ofOperand(op, 0).isNonNegative() ? op.operand(0) : nullptr;
    default: return nullptr;
  }
}

}  // namespace

// Backward, so that each op still has the operands that the analysis saw.
void foldRanges(Function& function) {
  const Ranges ranges(function);
  const std::vector<Op*> ops = function.walk();
  for (size_t i = ops.size(); i-- > 0;) {
    Op& op = *ops[i];
    if (!op.regions().empty() || !(op.hasAll(Pure | Elementwise) || op.is(Opcode::Arange))) continue;
    if (op.type().isPointer || !isInteger(op.type().dtype)) continue;
    if (Value* folded = fold(op, ranges)) op.replaceWith(folded);
  }
}

}  // namespace tegula
