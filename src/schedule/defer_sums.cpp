// Lets each of a row's four lanes keep its own running sum of a dot's weights, and adds the four up after the loops.
//
//   for, carrying %total [M]:                        for, carrying %parts [M, 4]:
//     %total' = %total * %shrink + sum %p      =>      %parts' = %parts * %shrink + (sum of the lane's part of %p)
//                                                    %total = sum %parts
//
// The weights are powers of two, so no part cancels another, and only the rounding changes.
#include <algorithm>

#include "analysis/dead_code.h"
#include "schedule/passes.h"
#include "schedule/queries.h"

namespace tegula {
namespace {

// In a tensor core's result, a row's columns go by pairs to four lanes in turn.
constexpr int64_t kLanes = 4, kRun = 2;

bool sumsWeights(const Op* reduce) {
  if (!reduce || reduce->operands().size() != 1 || reduce->result()->users().size() != 1) return false;
  const Type& tile = reduce->operand(0)->type;
  if (tile.dtype != DType::F32 || tile.rank() != 2 || reduce->intAttr("axis") != 1) return false;
  const Op* combine = reduce->region().yield().operand(0)->definedBy(Opcode::Add);
  const auto isTensorCores = [](const Op* op) { return op->is(Opcode::DotAsync) || op->is(Opcode::DotWarp); };
  return combine && std::ranges::is_permutation(combine->operands(), reduce->region().arguments()) &&
         tile.shape[1] % (kLanes * kRun) == 0 && reduce->operand(0)->definedBy(Opcode::Exp2Fast) &&
         std::ranges::any_of(dependenciesOf({reduce->operand(0)}), isTensorCores);
}

// The fused multiply-add that takes a running sum to its next value, if nothing else sees either.
Op* stepOf(const Carried& total) {
  Op* step = total.next()->definedBy(Opcode::Fma);
  if (!step || total.current()->users() != std::vector{step} || total.next()->users().size() != 1) return nullptr;
  const Op* sum = step->operand(2)->definedBy(Opcode::Reduce);
  return sumsWeights(sum) && sum->block() == step->block() ? step : nullptr;
}

Value* sumAlong(Builder& builder, const Op& sum, Value* tile, int64_t axis) {
  ValueMap map;
  map.set(sum.operand(0), tile);
  Op& copy = builder.clone(sum, map);
  copy.setAttr({"axis", axis});
  copy.result()->type = tile->type;
  Shape& shape = copy.result()->type.shape;
  shape.erase(shape.begin() + axis);
  return copy.result();
}

void defer(const Carried& total, Op& step) {
  const Op& sum = *step.operand(2)->def();
  const int64_t rows = total.result()->type.shape[0], runs = sum.operand(0)->type.shape[1] / (kLanes * kRun);
  const Shape shape{rows, kLanes};
  const auto spread = [&](Builder& builder, Value* value) {
    return builder.broadcast(builder.reshape(value, {rows, 1}), shape);
  };

  Builder before = Builder::before(total.loop);
  Value* whole = spread(before, total.initial());
  Value* share = before.constant(whole->type, floatBits(DType::F32, 1.0 / kLanes));
  const Carried parts = addCarried(total.loop, before.binary(Opcode::Mul, whole, share));

  Builder inside = Builder::before(step);
  Value* weights = inside.reshape(sum.operand(0), {rows, runs, kLanes, kRun});
  Value* added = sumAlong(inside, sum, sumAlong(inside, sum, weights, 1), 2);
  Value* shrink = spread(inside, step.operand(step.operand(0) == total.current() ? 1 : 0));
  total.body().yield().setOperand(parts.index,
                                  inside.value(Opcode::Fma, {parts.current(), shrink, added}, added->type));

  Builder after = Builder::after(total.loop);
  total.result()->replaceWith(sumAlong(after, sum, parts.result(), 1));
}

}  // namespace

void deferSums(Function& function, Schedule& schedule) {
  bool hasChanged = false;
  for (Op* loop : function.walk()) {
    for (size_t i = loop->is(Opcode::For) ? loop->results().size() : 0; i-- > 0;) {
      if (Op* step = stepOf({*loop, i})) {
        defer({*loop, i}, *step);
        schedule.note(*step, "each lane keeps its own sum until the loop ends");
        hasChanged = true;
      }
    }
  }
  if (hasChanged) removeDeadCode(function);
}

}  // namespace tegula
