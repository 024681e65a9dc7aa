// Keeps a tile's result in registers, and sends it off a box at a time under the first dots of the next tile.
//
//   for each tile:                for each tile, carrying %result and its place:
//     for k: dot                    for k: dot; copy_out {part = k} %result
//     copy_out %new         =>      the parts that too few steps have left
//                                   %result = %new
//                                 copy_out %result
//
// The tensor cores then pause only while the result is converted. Several stores follow each other, part by part.
#include <algorithm>

#include "analysis/dead_code.h"
#include "schedule/common/queries.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

class Delayer {
 public:
  Delayer(const LoopPlan& steps, Plan& plan)
      : stores_(steps.deferredStores.rbegin(), steps.deferredStores.rend()),
        plan_(plan),
        steps_(*steps.op),
        tiles_(*steps_.parent()) {
    for (const Op* store : stores_) {
      parts_ += plan.of(*store).lateParts;
      for (Value* operand : store->operandsFrom(arg::value)) findInputs(operand);
    }
  }

  void run() {
    Builder outside = Builder::before(tiles_);
    ValueMap inSteps, afterSteps, afterTiles;
    for (Value* input : inputs_) {
      const Carried kept = addCarried(tiles_, outside.constant(input->type, 0));
      bodyOf(tiles_).yield().setOperand(kept.index, input);
      // What the steps do not carry would be hoisted out of them.
      inSteps.set(input, input->type.isTile() ? kept.current() : addCarried(steps_, kept.current()).current());
      afterSteps.set(input, kept.current());
      afterTiles.set(input, kept.result());
    }
    Value* parts = outside.integer(DType::I32, parts_);
    const Carried due = addCarried(tiles_, parts), next = addCarried(steps_, due.current());
    bodyOf(tiles_).yield().setOperand(due.index, outside.integer(DType::I32, 0));

    Op& yield = bodyOf(steps_).yield();
    Builder step = Builder::before(yield);
    send(step, inSteps, Opcode::Eq, next.current());
    Value* following = step.binary(Opcode::Add, next.current(), step.integer(DType::I32, 1));
    yield.setOperand(next.index, step.binary(Opcode::Min, following, parts));

    Op* rest = steps_.next();
    while (rest->is(Opcode::DotWait) || rest->is(Opcode::RingRelease)) rest = rest->next();
    send(Builder::before(*rest), afterSteps, Opcode::Le, next.result());
    send(Builder::after(tiles_), afterTiles, Opcode::Le, due.result());
    for (Op* store : stores_) store->erase();
  }

 private:
  // The coordinates often take divisions, so they too are computed under the dots.
  void findInputs(Value* value) {
    Op* op = value->def();
    if (!tiles_.defines(*value) || std::ranges::count(inputs_, value) != 0 || std::ranges::count(recipe_, op) != 0)
      return;
    const auto isScalar = [](const Value* each) { return each->type.isScalar(); };
    if (!op || !op->hasAll(Pure) || !op->regions().empty() || !isScalar(value) ||
        !std::ranges::all_of(op->operands(), isScalar)) {
      return inputs_.push_back(value);
    }
    for (Value* operand : op->operands()) findInputs(operand);
    recipe_.push_back(op);
  }

  static Builder where(Builder& builder, Opcode comparison, Value* value, int64_t number) {
    Op& branch = builder.op(Opcode::If, {builder.binary(comparison, value, builder.integer(DType::I32, number))});
    for (int arm = 0; arm < 2; ++arm) Builder::atEnd(branch.addRegion(), builder.loc).op(Opcode::Yield, {});
    return Builder::before(branch.region(0).yield());
  }

  // Each part for which `next` compares so with its number.
  void send(Builder builder, ValueMap& values, Opcode comparison, Value* next) const {
    Builder any = where(builder, Opcode::Lt, next, parts_);
    for (const Op* op : recipe_) any.clone(*op, values);
    for (int64_t number = 0; const Op* store : stores_) {
      for (int64_t part = 0; part < plan_.of(*store).lateParts; ++part)
        where(any, comparison, next, number++).clone(*store, values).set({attr::box, part});
    }
  }

  const std::vector<Op*> stores_;
  Plan& plan_;
  Op &steps_, &tiles_;
  int64_t parts_ = 0;
  Values inputs_;            // of the stores, from the loop over tiles
  std::vector<Op*> recipe_;  // which makes their operands of those
};

}  // namespace

void deferStores(Function& function, Schedule& schedule) {
  bool changed = false;
  for (const LoopPlan& loop : schedule.plan.loops) {
    if (loop.deferredStores.empty()) continue;
    Delayer(loop, schedule.plan).run();
    changed = true;
  }
  if (changed) removeDeadCode(function);
}

}  // namespace tegula
