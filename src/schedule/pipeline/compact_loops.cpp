// Passes over a loop's idle trips in a small loop of their own, so that each trip of the loop itself works.
//
//   for i:                   i = the first index at which busy(i), by a `while`
//     if busy(i):      =>    while i is in range:
//       work(i)                work(i)
//                              i = the next such index
//
// Loads then run ahead by trips that work, and dots stay in flight from one to the next, as without the branch.
#include <algorithm>

#include "analysis/dead_code.h"
#include "analysis/range.h"
#include "schedule/common/queries.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

// A `while` that carries, last, the index and whether it is in range. The index itself may wrap after the last trip.
Op& asWhile(Op& loop, bool isNonNegative) {
  Builder b = Builder::before(loop);
  const bool isDown = loop.get(attr::down) != 0;
  const DType dtype = loop.operand(arg::start)->type.dtype;
  const auto ordered = [&](Builder& at, Value* index, bool isSigned) {
    const DType compared = integerType(bitWidth(dtype), isSigned);
    const std::pair both(at.cast(index, compared), at.cast(loop.operand(arg::stop), compared));
    return isDown ? std::pair(both.second, both.first) : both;
  };
  Values initial(loop.operandsFrom(arg::initial).begin(), loop.operandsFrom(arg::initial).end());
  const size_t count = initial.size();
  const auto [first, last] = ordered(b, loop.operand(arg::start), true);
  initial.insert(initial.end(), {loop.operand(arg::start), b.binary(Opcode::Lt, first, last)});
  Op& result = b.op(Opcode::While, initial, typesOf(initial));
  result.origin = loop.origin;
  Block &test = result.addRegion(typesOf(initial)), &body = result.addRegion(typesOf(initial));
  Builder::atEnd(test, loop.loc).op(Opcode::Yield, {test.arguments().back()});

  Builder top = Builder::atEnd(body, loop.loc);
  Value* index = body.argument(count);
  loop.region().argument(0)->replaceWith(
      isNonNegative ? top.value(Opcode::Hint, {index}, index->type, {{attr::nonNegative, 1}}) : index);
  for (size_t i = 0; i < count; ++i) {
    loop.region().argument(i + 1)->replaceWith(body.argument(i));
    loop.result(i)->replaceWith(result.result(i));
  }
  for (Op* op : loop.region().ops()) op->moveTo(body);

  Builder end = Builder::before(body.yield());
  const auto [low, high] = ordered(end, index, false);
  const uint64_t step = uint64_t(*constantInteger(loop.operand(arg::step)));
  Value* stride = end.constant(low->type, (isDown ? -step : step) & (~uint64_t(0) >> (64 - bitWidth(dtype))));
  body.yield().addOperand(end.binary(Opcode::Add, index, loop.operand(arg::step)));
  body.yield().addOperand(end.binary(Opcode::Lt, stride, end.binary(Opcode::Sub, high, low)));
  loop.erase();
  return result;
}

class Compactor {
 public:
  Compactor(Op& loop, Block& busyArm)
      : loop_(loop),
        body_(loop.region(1)),
        branch_(*busyArm.parent()),
        busy_(busyArm),
        idle_(branch_.region(&busyArm == &branch_.region(0) ? 1 : 0)) {
    for (size_t i = 0; i < loop.results().size(); ++i) {
      if (whenIdle(body_.yield().operand(i)) != body_.argument(i)) changing_.push_back(i);
    }
  }

  void run() {
    Builder before = Builder::before(loop_), outside = Builder::before(loop_);
    const Values first = search(before, loop_.operands());
    // The second search is copied from the body, so it enters it only when it is complete.
    Op* previous = loop_.previous();
    const Values next = search(outside, body_.yield().operands());
    while (previous->next() != &loop_) previous->next()->moveBefore(body_.yield());
    loop_.setOperands(first);
    body_.yield().setOperands(next);

    for (Op* op : busy_.ops()) {
      if (!op->is(Opcode::Yield)) op->moveBefore(branch_);
    }
    branch_.replaceWith(Values(busy_.yield().operands()));
  }

 private:
  Value* whenIdle(Value* value) const {
    return value->def() == &branch_ ? idle_.yield().operand(value->index()) : value;
  }

  // From this state on, the first with which the loop works or ends.
  Values search(Builder& builder, Values state) const {
    Values initial;
    for (const size_t i : changing_) initial.push_back(state[i]);
    Op& search = builder.op(Opcode::While, initial, typesOf(initial));
    const auto with = [&](const Values& changed) {
      for (size_t i = 0; i < changing_.size(); ++i) state[changing_[i]] = changed[i];
      return state;
    };
    Builder test = Builder::atEnd(search.addRegion(typesOf(initial)), loop_.loc);
    test.op(Opcode::Yield, {isIdle(test, with(test.block().arguments()))});
    Builder step = Builder::atEnd(search.addRegion(typesOf(initial)), loop_.loc);
    step.op(Opcode::Yield, idleTrip(step, with(step.block().arguments())));
    return with(search.results());
  }

  // Copies the region up to `end`, with `state` for its arguments.
  static ValueMap cloneUpTo(const Op& end, Builder& builder, const Values& state) {
    ValueMap values;
    for (size_t i = 0; i < state.size(); ++i) values.set(end.block()->argument(i), state[i]);
    for (const Op* op = end.block()->first(); op != &end; op = op->next()) builder.clone(*op, values);
    return values;
  }

  Value* isIdle(Builder& builder, const Values& state) const {
    const Op& test = loop_.region(0).yield();
    Op& choice = builder.op(Opcode::If, {cloneUpTo(test, builder, state)(test.operand(0))}, {{DType::I1}});
    Builder happens = Builder::atEnd(choice.addRegion(), loop_.loc),
            ends = Builder::atEnd(choice.addRegion(), loop_.loc);
    Value* condition = cloneUpTo(branch_, happens, state)(branch_.operand(arg::condition));
    if (&busy_ == &branch_.region(0)) condition = happens.binary(Opcode::Xor, condition, happens.integer(DType::I1, 1));
    happens.op(Opcode::Yield, {condition});
    ends.op(Opcode::Yield, {ends.integer(DType::I1, 0)});
    return choice.result();
  }

  Values idleTrip(Builder& builder, const Values& state) const {
    ValueMap values = cloneUpTo(branch_, builder, state);
    for (const Op* op = idle_.first(); op != &idle_.yield(); op = op->next()) builder.clone(*op, values);
    for (Value* result : branch_.results()) values.set(result, values(whenIdle(result)));
    for (const Op* op = branch_.next(); op != &body_.yield(); op = op->next()) builder.clone(*op, values);
    Values next;
    for (const size_t i : changing_) next.push_back(values(body_.yield().operand(i)));
    return next;
  }

  Op& loop_;
  Block& body_;
  Op& branch_;
  Block &busy_, &idle_;
  std::vector<size_t> changing_;  // the carried values that an idle trip changes
};

}  // namespace

void compactLoops(Function& function, Schedule& schedule) {
  std::vector<LoopPlan*> plans;
  for (LoopPlan& plan : schedule.plan.loops) {
    if (!plan.busyArms.empty() && plan.op->block()) plans.push_back(&plan);
  }
  if (plans.empty()) return;
  const Ranges ranges(function);
  for (LoopPlan* plan : plans) {
    if (Op& loop = *plan->op; loop.is(Opcode::For))
      schedule.plan.replaceLoop(loop, asWhile(loop, ranges.of(loop.region().argument(0)).low >= 0));
    for (Block* arm : plan->busyArms) {
      if (arm->parent()->parent() == plan->op) Compactor(*plan->op, *arm).run();  // unless it was dead
    }
  }
  removeDeadCode(function);
}

}  // namespace tegula
