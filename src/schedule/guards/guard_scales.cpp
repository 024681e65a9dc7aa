#include "schedule/guards/guard_scales.h"

#include <algorithm>

#include "analysis/dead_code.h"
#include "analysis/scales.h"
#include "ir/builder.h"

namespace tegula {
namespace {

// Positive floats are ordered as their bits are, and the bits of negative ones read as negative integers.
int64_t boundBits(double bound) { return int64_t(floatBits(DType::F32, bound)); }

void guardWithinBounds(const Value& parameter, LaunchPlan& plan) {
  const auto add = [&](Term term) {
    plan.terms.push_back(term);
    return int(plan.terms.size()) - 1;
  };
  const auto bound = [&](double value) { return add({Term::Kind::Range, boundBits(value), boundBits(value)}); };
  const int bits = add({Term::Kind::Argument, parameter.index()});
  plan.guards.push_back({add({Term::Kind::Sub, bits, bound(kLeastFactor), 64})});
  plan.guards.push_back({add({Term::Kind::Sub, bound(kGreatestFactor), bits, 64})});
}

bool takesExtreme(const Op& op) {
  if (!op.is(Opcode::Reduce) || op.operands().size() != 1 || op.type().dtype != DType::F32) return false;
  const Op* combine = op.region().yield().operand(0)->def();
  return combine && (combine->is(Opcode::Max) || combine->is(Opcode::Min)) &&
         std::ranges::is_permutation(combine->operands(), op.region().arguments());
}

// The -inf that a `select` has in place of `x * s`, or that it adds to `c` in place of `x * s + c`. Else null.
Value* infinityFor(const Op& product, Value* other) {
  if (product.is(Opcode::Mul)) return isMinusInfinity(other) ? other : nullptr;
  const Op* sum = other->definedBy(Opcode::Add);
  return sum && isMinusInfinity(sum->operand(0)) && sum->operand(1) == product.operand(2) ? sum->operand(0) : nullptr;
}

class ScaleMover {
 public:
  explicit ScaleMover(LaunchPlan& plan) : plan_(plan) {}

  bool pastMask(Op& select, size_t side) {
    const Op* product = select.operand(side)->def();
    const std::optional<Scaled> scaled = product ? asScaled(*product) : std::nullopt;
    Value* infinity = scaled ? infinityFor(*product, select.operand(3 - side)) : nullptr;
    const auto isExtreme = [](const Op* user) { return takesExtreme(*user); };
    if (!infinity || (product->is(Opcode::Mul) && std::ranges::none_of(select.result()->users(), isExtreme)))
      return false;
    guard(*scaled);
    Values operands = select.operands();
    operands[side] = scaled->tile;
    operands[3 - side] = infinity;
    ValueMap masked;
    masked.set(scaled->tile, selectOnce(operands, select));
    select.replaceWith(Builder::before(select).clone(*product, masked).result());
    return true;
  }

  void pastExtreme(Op& reduce) {
    Op* product = reduce.operand(0)->definedBy(Opcode::Mul);
    const std::optional<Scaled> scaled = product ? asScaled(*product) : std::nullopt;
    if (!scaled || product->result()->users().size() > 1) return;
    guard(*scaled);
    Builder builder = Builder::before(reduce);
    ValueMap unscaled;
    unscaled.set(product->result(), scaled->tile);
    Value* extreme = builder.clone(reduce, unscaled).result();
    reduce.replaceWith(builder.binary(Opcode::Mul, extreme, builder.splat(scaled->scale, extreme->type.shape)));
    product->erase();
  }

 private:
  void guard(const Scaled& scaled) {
    for (Value* parameter : scaled.parameters) {
      if (std::ranges::count(guarded_, parameter) == 0) guardWithinBounds(*guarded_.emplace_back(parameter), plan_);
    }
  }

  // The maximum and the exponent take the same one.
  Value* selectOnce(const Values& operands, Op& user) {
    if (!latest_ || latest_->block() != user.block() || latest_->operands() != operands)
      latest_ = Builder::before(user).select(operands[0], operands[1], operands[2])->def();
    return latest_->result();
  }

  LaunchPlan& plan_;
  Values guarded_;
  Op* latest_ = nullptr;
};

}  // namespace

void guardScales(Function& function, LaunchPlan& plan) {
  ScaleMover mover(plan);
  bool hasPassedMask = false;
  for (Op* op : function.walk()) {
    if (op->is(Opcode::Select)) hasPassedMask |= mover.pastMask(*op, 1) || mover.pastMask(*op, 2);
  }
  if (hasPassedMask) removeDeadCode(function);
  for (Op* op : function.walk()) {
    if (op->block() && takesExtreme(*op)) mover.pastExtreme(*op);
  }
}

}  // namespace tegula
