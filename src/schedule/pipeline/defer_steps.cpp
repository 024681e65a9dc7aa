// Leaves the last step along K of a loop's mma.sync for the next iteration. The tensor cores then have work while the
// warps meet at the ring's barrier, read their first fragments and start the next copies.
//
//   for:                          for %a', %b' = 0:
//     ring_wait                     ring_wait
//     refill                        %a0, %b0 = read_shared
//     %a, %b = read_shared   =>     dot %a', %b', step 2
//     dot %a, %b                    refill
//                                   %a1, %b1 = read_shared
//                                   dot %a0, %b0, step 0
//                                   %a2, %b2 = read_shared
//                                   dot %a1, %b1, step 1
//                                   yield %a2, %b2
//                                 dot %a', %b', step 2
//
// The sums keep their order. Only the fragments that a step uses are read or carried, one step before it: with all the
// reads in one place, ptxas would keep them there and spill.
#include <algorithm>
#include <utility>

#include "analysis/dead_code.h"
#include "layout/algebra.h"
#include "schedule/common/queries.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

// Narrow elements are carried in words of neighbours along the last axis, and a fragment's are neighbours along K.
Value* transposed(Builder builder, Value* tile) {
  const std::vector<int64_t> order{1, 0};
  Type type = tile->type;
  std::swap(type.shape[0], type.shape[1]);
  const IndexMap toResult = IndexMap::ofAxes(type.shape, tile->type.shape, order).inverse();
  return builder.value(Opcode::Permute, {tile}, type.withLayout(mapped(*type.layout, toResult)),
                       {{attr::order, order}});
}

Value* readAgain(Builder& builder, Value* value) {
  if (value->definedBy(Opcode::Slot)) return value;
  const Op& op = *value->def();
  return builder.value(op.opcode, {readAgain(builder, op.operand(0))}, value->type, op.attrs());
}

using Fragments = std::array<Value*, 2>;

void stagger(Op& dot, const Carried& sum, Op& acquire) {
  Op& loop = sum.loop;
  Builder before = Builder::before(loop), top = Builder::before(acquire), rest = Builder::before(dot);
  Builder after = Builder::after(loop);
  before.loc = top.loc = after.loc = dot.loc;
  const auto read = [&](Builder& b) {
    return Fragments{readAgain(b, dot.operand(arg::a)), readAgain(b, dot.operand(arg::b))};
  };
  const auto multiply = [&](Builder& b, Fragments fragments, Value* start, int64_t step) {
    Value* result = b.value(Opcode::DotWarp, {fragments[0], fragments[1], start}, dot.type(), dot.attrs());
    result->def()->set({attr::step, step});
    return result;
  };
  const int64_t last = stepsOf(dot) - 1;
  const Carried a = addCarried(loop, before.constant(dot.operand(arg::a)->type, 0));
  const Carried b = addCarried(loop, transposed(before, before.constant(dot.operand(arg::b)->type, 0)));

  Fragments held = read(top);
  Value* total = multiply(top, {a.current(), transposed(top, b.current())}, sum.current(), last);
  for (int64_t step = 0; step < last; ++step) total = multiply(rest, std::exchange(held, read(rest)), total, step);
  sum.body().yield().setOperand(a.index, held[0]);
  sum.body().yield().setOperand(b.index, transposed(rest, held[1]));

  Value* finished = multiply(after, {a.result(), transposed(after, b.result())}, sum.result(), last);
  sum.result()->replaceWith(finished);
  finished->def()->setOperand(arg::acc, sum.result());
  dot.replaceWith(total);
}

}  // namespace

void deferSteps(Function& function, Schedule& schedule) {
  bool changed = false;
  for (const LoopPlan& loop : schedule.plan.loops) {
    Op* dot = loop.deferredStep;
    if (!dot) continue;
    const std::vector<Op*> body = dot->block()->ops();
    stagger(*dot, *carriedAs(*dot->operand(arg::acc)), **std::ranges::find(body, Opcode::RingAcquire, &Op::opcode));
    changed = true;
  }
  if (changed) removeDeadCode(function);
}

}  // namespace tegula
