// Forms fused multiply-adds here, once, so that every executor rounds alike.
//
//   a * b + c  =>  fma(a, b, c)        a * b - c  =>  fma(a, b, -c)        c - a * b  =>  fma(-a, b, c)
//
// The product may have other users, but c may not be one: `p - p`, `p - floor(p)` and a compensated sum need both
// sides to see the same rounded product. A reduction in between, as in `p - max(p)`, does not count.
//
// Attention masks its scores between the two. Where a launch can check that the scale is positive, guard-scales later
// makes one select and one fma of this:
//
//   select(m, dot * s, -inf) - c  =>  select(m, fma(dot, s, -c), -inf + -c)
//
// A sum of products along an axis has no fixed order to begin with. It is marked {fused}, and left to the emitter.
#include <algorithm>

#include "analysis/scales.h"
#include "ir/builder.h"
#include "opt/passes.h"

namespace tegula {
namespace {

constexpr int kSearchLimit = 32;  // ops, which keeps the pass linear

bool areSameProduct(const Op& a, const Op& b) {
  return a.is(Opcode::Mul) && std::ranges::is_permutation(a.operands(), b.operands());
}

// Breadth first, through elementwise ops and rearrangements.
bool derivesFrom(const Value* addend, const Op& product) {
  std::vector<const Op*> found{addend->def()};
  for (size_t i = 0; i < found.size() && i < kSearchLimit; ++i) {
    const Op* op = found[i];
    if (!op || !op->hasAll(Pure) || !op->hasAny(Elementwise | Rearranges)) continue;
    if (areSameProduct(*op, product)) return true;
    for (const Value* operand : op->operands()) {
      if (operand->def() && std::ranges::count(found, operand->def()) == 0) found.push_back(operand->def());
    }
  }
  return false;
}

// A product from outside the block stays there: it may have been hoisted out of a loop.
bool canFuse(const Op& sum, size_t side) {
  const Op* product = sum.operand(side)->definedBy(Opcode::Mul);
  return product && product->block() == sum.block() && !derivesFrom(sum.operand(1 - side), *product);
}

bool sumsProducts(const Op& op) {
  if (!op.is(Opcode::Reduce) || op.operands().size() > 1 || !op.region().first()->is(Opcode::Add)) return false;
  const Value* terms = op.operand(0);
  return terms->type.dtype == DType::F32 && terms->definedBy(Opcode::Mul) && terms->users().size() == 1;
}

bool isRepeated(const Value* value) { return value->definedBy(Opcode::Splat) || value->definedBy(Opcode::Broadcast); }

// Negates the fewest elements.
Value* negate(Builder& builder, Value* value) {
  Value* source = isRepeated(value) ? value->def()->operand(0) : value;
  return builder.broadcast(builder.value(Opcode::Neg, {source}, source->type), value->type.shape);
}

void fuse(Op& sum, size_t side) {
  const Op& product = *sum.operand(side)->def();
  Values operands{product.operand(0), product.operand(1), sum.operand(1 - side)};
  Builder builder = Builder::before(sum);
  if (sum.is(Opcode::Sub)) {
    Value*& negated = operands[side == 0 ? 2 : isRepeated(operands[1]) ? 1 : 0];
    negated = negate(builder, negated);
  }
  sum.replaceWith(builder.value(Opcode::Fma, operands, sum.type()));
}

bool canFuseUnderMask(const Op& sum) {
  const Op* select = sum.is(Opcode::Sub) ? sum.operand(0)->def() : nullptr;
  const std::optional<size_t> side = select ? unmaskedOperand(*select) : std::nullopt;
  const Op* product = side ? select->operand(*side)->definedBy(Opcode::Mul) : nullptr;
  const std::optional<Scaled> scaled = product ? asScaled(*product) : std::nullopt;
  return scaled && scaled->tile->definedBy(Opcode::Dot) && product->block() == sum.block() &&
         !derivesFrom(sum.operand(1), *product);
}

void fuseUnderMask(Op& difference) {
  const Op& select = *difference.operand(0)->def();
  const size_t side = *unmaskedOperand(select);
  const Op& product = *select.operand(side)->def();
  Builder builder = Builder::before(difference);
  Value* addend = negate(builder, difference.operand(1));
  Values operands = select.operands();
  operands[side] = builder.value(Opcode::Fma, {product.operand(0), product.operand(1), addend}, product.type());
  operands[3 - side] = builder.binary(Opcode::Add, operands[3 - side], addend);
  difference.replaceWith(builder.value(Opcode::Select, operands, select.type()));
}

}  // namespace

// Backward, so that an addend still shows the products that it comes from.
void fuseFloats(Function& function) {
  std::vector<Op*> ops = function.walk();
  std::ranges::reverse(ops);
  for (Op* sum : ops) {
    if (sumsProducts(*sum)) sum->set({attr::fused, 1});
    if ((!sum->is(Opcode::Add) && !sum->is(Opcode::Sub)) || !isFloat(sum->type().dtype)) continue;
    // Of two products, the one with fewer users is likelier to disappear.
    const size_t first = sum->operand(1)->users().size() < sum->operand(0)->users().size() ? 1 : 0;
    if (canFuse(*sum, first)) {
      fuse(*sum, first);
    } else if (canFuse(*sum, 1 - first)) {
      fuse(*sum, 1 - first);
    } else if (canFuseUnderMask(*sum)) {
      fuseUnderMask(*sum);
    }
  }
}

}  // namespace tegula
