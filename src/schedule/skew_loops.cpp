// Starts an iteration's second dot in the next one, behind the first dot there. The arithmetic between the two then
// begins while the tensor cores still have work from the same warps.
//
//   for:                                  for, carrying %p, %v and %acc:
//     %s = dot_async %q, %k                 %s = dot_async %q, %k
//     %top = reduce %s                      %o = dot_async %p, %v, %acc, unless this is the first iteration
//     %p = f(%s, %top)              =>      %top = reduce %s
//     %v = ring_wait                        %v' = ring_wait; dot_wait; ring_release {keep = 1}
//     %o = dot_async %p, %v, g(%o)          %p' = f(%s, %top); %acc' = g(%o)
//     ring_release                        %o = dot_async %p, %v, %acc, unless there was no iteration
//                                         ring_release {keep = 0}
//
// A condition on the dot spares a copy of the arithmetic before the loop. The wait for the ring is a loop, so it also
// keeps ptxas from hoisting the wait for the dot above the reduction.
#include <algorithm>

#include "analysis/dead_code.h"
#include "schedule/passes.h"
#include "schedule/queries.h"
#include "schedule/registers.h"

namespace tegula {
namespace {

constexpr int kMostRegisters = 176;  // for the two results and the operand between them, which are now live at once

class Skewer {
 public:
  Skewer(Op& loop, Op& first, Op& second) : loop_(loop), first_(first), second_(second) {}

  bool applies() {
    const Value* weights = second_.operand(0);
    const Op* yield = onlyUser(second_.result());
    if (!weights->type.isTile() || weights->type.elementBytes() != 2 || yield != &loop_.region().yield()) return false;
    if (registersOf(first_.result()) + registersOf(weights) + registersOf(second_.result()) > kMostRegisters)
      return false;
    index_ = std::ranges::find(yield->operands(), second_.result()) - yield->operands().begin();
    const auto comesLater = [&](const Op* user) { return precedes(first_, *user); };
    return findRing() && std::ranges::all_of(Carried{loop_, index_}.current()->users(), comesLater);
  }

  void run() {
    Op& completion = placeOfCompletion();
    Builder outside = Builder::before(loop_);
    const Carried total{loop_, index_}, slot = addCarried(loop_, outside.integer(DType::I32, -1)),
                                        weights = addCarried(loop_, outside.constant(second_.operand(0)->type, 0));
    Op& yield = loop_.region().yield();
    yield.setOperand(total.index, second_.operand(2));
    yield.setOperand(slot.index, wait_->result());
    yield.setOperand(weights.index, second_.operand(0));

    Op* place = first_.next();
    while (place->is(Opcode::RingRelease)) place = place->next();
    Builder inside = Builder::before(*place), after = Builder::after(loop_);
    finish(inside, weights.current(), slot.current(), total.current());
    finish(after, weights.result(), slot.result(), total.result());
    after.op(Opcode::RingRelease, wait_->operands(), {}, {{"keep", int64_t(0)}});

    wait_->moveBefore(completion);
    Builder::before(completion).op(Opcode::DotWait, {});
    release_->moveBefore(completion);
    release_->setAttr({"keep", 1});
    second_.erase();
  }

 private:
  // The second dot's B must be all that a ring from the producer brings, and stay while the next slot is waited for.
  bool findRing() {
    for (Op* op = second_.operand(1)->def(); op && op->block() == second_.block(); op = op->operand(0)->def()) {
      if (!onlyUser(op->result()) || (!op->is(Opcode::View) && !op->is(Opcode::Slot))) return false;
      aliases_.insert(aliases_.begin(), op);
      if (op->is(Opcode::Slot)) wait_ = op->operand(1)->definedBy(Opcode::RingWait);
    }
    release_ = second_.next();
    return wait_ && wait_->operands().size() == 2 && wait_->operand(0)->type.slots > 1 &&
           release_->is(Opcode::RingRelease) && release_->operands() == wait_->operands();
  }

  // After the first reduction, and before the registers of the second dot's A are written again.
  Op& placeOfCompletion() const {
    Op* writer = second_.operand(0)->def();
    while ((writer->hasAny(Rearranges) || writer->is(Opcode::Convert) || writer->is(Opcode::Bitcast)) &&
           writer->operand(0)->def()) {
      writer = writer->operand(0)->def();
    }
    Op* op = first_.next();
    while (op->is(Opcode::RingRelease)) op = op->next();
    for (; op != writer && op != wait_; op = op->next()) {
      if (op->is(Opcode::Reduce)) return *op->next();
    }
    return *op;
  }

  // Adds the product that is due to `total`, whose users then take the sum.
  void finish(Builder& builder, Value* weights, Value* slot, Value* total) const {
    ValueMap map;
    map.set(wait_->result(), slot);
    for (const Op* alias : aliases_) builder.clone(*alias, map);
    Value* isDue = builder.binary(Opcode::Le, builder.integer(DType::I32, 0), slot);
    Op& dot = builder.op(Opcode::DotAsync, {}, {total->type}, second_.attrs());
    dot.loc = second_.loc;
    total->replaceWith(dot.result());
    dot.setOperands({weights, map(second_.operand(1)), total, isDue});
  }

  Op &loop_, &first_, &second_;
  size_t index_ = 0;          // of the carried value that the second dot gives
  std::vector<Op*> aliases_;  // the slot that it reads, and the views of that
  Op *wait_ = nullptr, *release_ = nullptr;
};

}  // namespace

void skewLoops(Function& function, Schedule& schedule) {
  const Op* roles = rolesOf(function);
  if (!roles || schedule.numWarps > 2 * kWarpsPerGroup) return;
  for (Op* loop : roles->region(0).walk()) {
    const std::vector<Op*> dots = dependentDots(*loop);
    if (dots.empty()) continue;
    Skewer skewer(*loop, *dots[0], *dots[1]);
    if (!skewer.applies()) continue;
    skewer.run();
    schedule.note(*loop, "skewed: the second dot runs under the next iteration's arithmetic");
  }
  removeDeadCode(function);
}

}  // namespace tegula
