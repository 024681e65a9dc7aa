// Decodes the sides of each scaled dot to 16-bit floats, and scales them there.
//
//   %c = dot_scaled %a, %b, %s, %t, %acc   =>   %c = dot decode(%a) * repeat(%s), (decode(%b).T * repeat(%t)).T, %acc
#include <numeric>

#include "lang/kernel_builder.h"
#include "opt/passes.h"

namespace tegula {
namespace {

using enum DType;
using lang::Binary;
using lang::KernelBuilder;

// Swaps the last two axes.
Value* transposed(KernelBuilder& b, Value* x) {
  std::vector<int64_t> order(x->type.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.end()[-1], order.end()[-2]);
  return b.permute(x, order);
}

// Placed at the bottom of an f16's exponent, the three low bits give the value times 2^-14.
Value* decodeNibbles(KernelBuilder& b, Value* codes) {
  Value* wide = b.cast(codes, {U16}, "");
  Value* magnitude = b.binary(Binary::Shl, b.binary(Binary::And, wide, 7), 9);
  Value* sign = b.binary(Binary::Shl, b.binary(Binary::And, wide, 8), 12);
  return b.binary(Binary::Mul, b.bitcast(b.binary(Binary::Or, magnitude, sign), {F16}), 16384.0);
}

Value* decodeE2m1(KernelBuilder& b, const ScaledSide& side) {
  const auto packedLast = [&](Value* x) { return side.isPackedAlongLastAxis() ? x : transposed(b, x); };
  Value* low = b.binary(Binary::And, packedLast(side.tile), 15);
  Value* high = b.binary(Binary::Shr, packedLast(side.tile), 4);
  Shape shape = low->type.shape;
  shape.back() *= 2;
  return packedLast(decodeNibbles(b, b.reshape(b.join(low, high), shape)));
}

Value* decode(KernelBuilder& b, const ScaledSide& side, DType compute) {
  Value* numbers = side.format == "e2m1" ? decodeE2m1(b, side) : b.bitcast(side.tile, {side.storedType().value_or(U8)});
  return b.cast(numbers, {compute}, "");
}

// A byte is the exponent of a bf16, but for 2^-127, which is subnormal there.
Value* decodeExponents(KernelBuilder& b, Value* bytes, bool isFastMath) {
  Value* exponent = b.cast(b.cast(bytes, {U8}, ""), {U16}, "");
  Value* isLeast = b.binary(Binary::Eq, exponent, 0);
  Value* bits = b.where(isLeast, 0x40, b.binary(Binary::Shl, exponent, 7));
  if (!isFastMath) bits = b.where(b.binary(Binary::Eq, exponent, 255), 0x7FFF, bits);
  return b.bitcast(bits, {BF16});
}

// Each scale covers a run of the last axis.
Value* scaled(KernelBuilder& b, Value* x, Value* scales, bool isFastMath) {
  if (!scales) return x;
  Value* factors = scales->type.dtype == F8E4 ? scales : decodeExponents(b, scales, isFastMath);
  factors = b.expandDims(b.cast(factors, x->type.element(), ""), {-1});
  Shape runs = scales->type.shape;
  runs.push_back(x->type.shape.back() / runs.back());
  return b.binary(Binary::Mul, x, b.reshape(b.broadcastTo(factors, runs), x->type.shape));
}

}  // namespace

void expandScaledDots(Function& function) {
  for (Op* op : function.walk()) {
    if (!op->is(Opcode::DotScaled)) continue;
    KernelBuilder b(*op);
    const ScaledDot dot = ScaledDot::of(*op);
    Value* left = scaled(b, decode(b, dot.a, dot.computeType()), dot.a.scales, dot.isFastMath);
    Value* right = scaled(b, transposed(b, decode(b, dot.b, dot.computeType())), dot.b.scales, dot.isFastMath);
    const lang::OptionalOperand acc = dot.acc ? lang::OptionalOperand(dot.acc) : std::nullopt;
    op->replaceWith(b.dot(left, transposed(b, right), acc, "", std::nullopt, {F32}));
  }
}

}  // namespace tegula
