// Keeps a tile's result in registers, and sends it off a box at a time under the first dots of the next tile.
//
//   for each tile:                for each tile, carrying %result and its place:
//     for k: dot                    for k: dot; copy_out {part = k} %result
//     copy_out %new         =>      the parts that too few steps have left
//                                   %result = %new
//                                 copy_out %result
//
// The tensor cores then pause only while the result is converted. A second block would fill that pause anyway.
#include <algorithm>

#include "analysis/dead_code.h"
#include "schedule/common/queries.h"
#include "schedule/common/registers.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

constexpr int kMostRegisters = 240;  // of two warpgroups beside a producer
constexpr int64_t kMostParts = 4;

std::vector<Op*> opsWith(const Block& block, Opcode opcode) {
  std::vector<Op*> ops = block.walk();
  std::erase_if(ops, [&](const Op* op) { return !op->is(opcode); });
  return ops;
}

class Delayer {
 public:
  Delayer(Op& store, Op& steps, int64_t parts) : store_(store), steps_(steps), tiles_(*store.parent()), parts_(parts) {
    for (Value* operand : store.operandsFrom(arg::value)) findInputs(operand);
  }

  void run() {
    Builder outside = Builder::before(tiles_);
    ValueMap inSteps, afterSteps, afterTiles;
    for (Value* input : inputs_) {
      const Carried kept = addCarried(tiles_, outside.constant(input->type, 0));
      tiles_.region().yield().setOperand(kept.index, input);
      // What the steps do not carry would be hoisted out of them.
      inSteps.set(input, input->type.isTile() ? kept.current() : addCarried(steps_, kept.current()).current());
      afterSteps.set(input, kept.current());
      afterTiles.set(input, kept.result());
    }
    Value* parts = outside.integer(DType::I32, parts_);
    const Carried due = addCarried(tiles_, parts), next = addCarried(steps_, due.current());
    tiles_.region().yield().setOperand(due.index, outside.integer(DType::I32, 0));

    Op& yield = steps_.region().yield();
    Builder step = Builder::before(yield);
    send(step, inSteps, Opcode::Eq, next.current());
    Value* following = step.binary(Opcode::Add, next.current(), step.integer(DType::I32, 1));
    yield.setOperand(next.index, step.binary(Opcode::Min, following, parts));

    Op* rest = steps_.next();
    while (rest->is(Opcode::DotWait) || rest->is(Opcode::RingRelease)) rest = rest->next();
    send(Builder::before(*rest), afterSteps, Opcode::Le, next.result());
    send(Builder::after(tiles_), afterTiles, Opcode::Le, due.result());
    store_.erase();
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
    for (int64_t part = 0; part < parts_; ++part)
      where(any, comparison, next, part).clone(store_, values).set({attr::box, part});
  }

  Op &store_, &steps_, &tiles_;
  const int64_t parts_;
  Values inputs_;            // of the store, from the loop over tiles
  std::vector<Op*> recipe_;  // which makes its operands of those
};

}  // namespace

void delayStores(Function& function, Schedule& schedule) {
  const Op* roles = rolesOf(function);
  if (!roles || roles->has(attr::copied) || schedule.numWarps != 2 * kWarpsPerGroup || schedule.maxRegisters > 0 ||
      schedule.launch.sharedBytes <= sharedBytesFor(2, schedule.target)) {
    return;
  }
  const std::vector<Op*> stores = opsWith(roles->region(0), Opcode::CopyOut),
                         dots = opsWith(roles->region(0), Opcode::DotAsync);
  if (stores.size() != 1 || dots.size() != 1 || stores[0]->has(attr::built)) return;
  Op &store = *stores[0], &steps = *dots[0]->parent();
  if (!store.parent()->is(Opcode::For) || !isInnermostFor(steps) || steps.block() != store.block() ||
      !precedes(steps, store) || store.previous()->is(Opcode::Barrier)) {
    return;
  }
  const Value* tile = store.operand(arg::value);
  const std::vector<int>& box = schedule.launch.maps[store.get(attr::map)].box;
  const int64_t parts = tile->type.layout->registerCount() * kWarpSize / elementCount(Shape(box.begin(), box.end()));
  const bool isPacked = tile->type.elementBytes() >= (isFloat(tile->type.dtype) ? 2 : 4);
  const auto takesRegisters = [&](const Op* op) {
    return op != dots[0] && !op->results().empty() && op->type().isTile();
  };
  if (!isPacked || copyMask(*tile->type.layout) != 0 || parts > kMostParts ||
      std::ranges::any_of(steps.region().walk(), takesRegisters) ||
      registersNeeded(steps.region()) + registersOf(tile) > kMostRegisters) {
    return;
  }
  schedule.note(store, "it leaves under the next tile's dots");
  Delayer(store, steps, parts).run();
  removeDeadCode(function);
}

}  // namespace tegula
