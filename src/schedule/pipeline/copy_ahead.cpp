// Runs a loop's loads some trips ahead of its arithmetic, through a ring of buffers in shared memory.
//
//   for i:                        for slot in 0..stages-1: produce(slot)
//     %x = load address(i)   =>   for i:
//     use %x                        ring_wait
//                                   produce(the slot that the last iteration read)
//                                   use read_shared(slot)
//                                   ring_release
//
// Producing has its own copy of the index and of the carried values that addresses depend on. It stops where the
// loop does, so it never loads for a trip that does not happen. A loop of fewer trips than stages has all its
// loads started before it, and only publishes empty groups, which keep the waits' count.
#include <algorithm>

#include "analysis/dead_code.h"
#include "layout/hardware.h"
#include "schedule/common/buffers.h"
#include "schedule/common/queries.h"
#include "schedule/pipeline/planned_slices.h"

namespace tegula {
namespace {

constexpr int kBounds = 3;  // the operands of a `for` before its initial values

class Pipeliner {
 public:
  Pipeliner(const TripSlice& slice, const AccessPlan& plan)
      : loop_(slice.loop()),
        body_(bodyOf(loop_)),
        slice_(slice),
        loads_(slice.loads()),
        slots_(plan.slots),
        ahead_(plan.tripsAhead) {}

  void run() {
    Builder outside = Builder::before(prologuePlace());
    for (const Op* load : loads_) {
      const Type& tile = load->type();
      Type ring = tile.withLayout(swizzled(tile.shape, int(load->get(attr::axis)), tile.elementBytes()));
      ring.slots = slots_;
      rings_.push_back(outside.value(Opcode::Alloc, {}, ring));
    }
    const Values first = fillRing(outside);
    const size_t known = loop_.results().size();
    Values state;
    for (Value* initial : first) state.push_back(addCarried(loop_, initial).current());
    Value* reading = addCarried(loop_, outside.integer(DType::I32, 0)).current();
    Value* writing = addCarried(loop_, outside.integer(DType::I32, ahead_)).current();

    Op& wait = Builder::atStart(body_, loop_.loc).op(Opcode::RingWait, rings_, {}, {{attr::pending, ahead_ - 1}});
    Builder inside = Builder::after(refillPlace(wait));
    inside.loc = loop_.loc;
    Values next = refill(inside, state, writing);
    for (size_t i = 0; i < loads_.size(); ++i) consume(*loads_[i], slotOf(Builder::after(wait), rings_[i], reading));

    Builder end = Builder::before(body_.yield());
    Value* following = end.binary(Opcode::Add, reading, end.integer(DType::I32, 1));
    Value* wraps = end.binary(Opcode::Eq, following, end.integer(DType::I32, slots_));
    next.insert(next.end(), {end.select(wraps, end.integer(DType::I32, 0), following), reading});
    for (size_t i = 0; i < next.size(); ++i) body_.yield().setOperand(known + i, next[i]);
    end.op(Opcode::RingRelease, rings_);
  }

 private:
  // Ahead of staging the loop's fixed operands, which waits for their loads.
  Op& prologuePlace() const {
    Op* place = &loop_;
    while (place->previous() && (place->previous()->is(Opcode::WriteShared) || place->previous()->is(Opcode::Alloc))) {
      place = place->previous();
    }
    return *place;
  }

  // Under the first asynchronous dot, if there is one, so that the tensor cores do not wait for the copies' issue.
  Op& refillPlace(Op& wait) const {
    for (Op* op = &wait; op; op = op->next()) {
      if (op->is(Opcode::DotAsync)) return *op;
    }
    return wait;
  }

  Values fillRing(Builder& builder) {
    Values operands{builder.integer(DType::I32, 0), builder.integer(DType::I32, ahead_),
                    builder.integer(DType::I32, 1)};
    for (Value* initial : slice_.firstState(builder)) operands.push_back(initial);
    const std::span<Value* const> all(operands);
    Op& prologue = builder.op(Opcode::For, operands, typesOf(all.subspan(kBounds)));
    Block& body = prologue.addRegion(typesOf(all.subspan(kBounds - 1)));
    Builder inside = Builder::atEnd(body, loop_.loc);
    const Values state(body.arguments().begin() + 1, body.arguments().end());
    inside.op(Opcode::Yield, produce(inside, state, body.argument(0)));
    return prologue.results();
  }

  // Without a branch round the copies, the assembler can put them among the mma.sync. The slice then always runs.
  bool isPredicated() const {
    const auto isInLine = [&](const Op* load) { return load->parent() == &loop_; };
    return loop_.is(Opcode::For) && std::ranges::count(body_.ops(), Opcode::DotWarp, &Op::opcode) != 0 &&
           slice_.isHarmless() && std::ranges::all_of(loads_, isInLine);
  }

  void copy(const Op& load, Builder& builder, const ValueMap& values, Value* slot) const {
    Value* ring = rings_[std::ranges::find(loads_, &load) - loads_.begin()];
    Values operands{slotOf(builder, ring, slot), values(load.operand(arg::pointer))};
    if (Value* mask = load.optionalOperand(arg::mask)) operands.push_back(values(mask));
    Op& copy = builder.op(Opcode::CopyAsync, operands, {}, load.attrs());
    copy.loc = load.loc;
    copy.origin = load.origin;
  }

  // A branch whose first region is left for the copies. Past the loop's end, it gives `results` as they are.
  Op& guardedStep(Builder& builder, const Values& state, const Values& results) const {
    builder.op(Opcode::RingAcquire, rings_);
    Op& guard = builder.op(Opcode::If, {slice_.happens(builder, state)}, typesOf(results));
    builder.op(Opcode::RingPublish, rings_);
    guard.addRegion();
    Builder::atEnd(guard.addRegion(), loop_.loc).op(Opcode::Yield, results);
    return guard;
  }

  Values produce(Builder& builder, const Values& state, Value* slot) const {
    const Op& guard = guardedStep(builder, state, state);
    Builder step = Builder::atEnd(guard.region(0), loop_.loc);
    const ValueMap map = slice_.clone(
        step, state, [&](const Op& load, Builder& place, const ValueMap& values) { copy(load, place, values, slot); });
    step.op(Opcode::Yield, slice_.nextState(step, map));
    return guard.results();
  }

  Values produceInLine(Builder& builder, const Values& state, Value* slot) const {
    const ValueMap map = slice_.clone(builder, state);
    Op& guard = guardedStep(builder, state, {});
    guard.set({attr::predicated, 1});
    Builder step = Builder::atEnd(guard.region(0), loop_.loc);
    for (const Op* load : loads_) copy(*load, step, map, slot);
    step.op(Opcode::Yield, {});
    Values next = slice_.nextState(builder, map);
    slice_.stopUnless(guard.operand(arg::condition), builder, state, next);
    return next;
  }

  Values refill(Builder& builder, const Values& state, Value* slot) const {
    if (ahead_ < slots_) return isPredicated() ? produceInLine(builder, state, slot) : produce(builder, state, slot);
    builder.op(Opcode::RingPublish, rings_);
    return state;
  }

  static void consume(Op& load, Value* slot) {
    Value* other = load.optionalOperand(arg::fill);
    if (!other || constantBits(other) == 0) return readFromSlot(load.result(), slot);
    Builder builder = Builder::before(load);
    load.replaceWith(
        builder.select(load.operand(arg::mask), builder.value(Opcode::ReadShared, {slot}, load.type()), other));
  }

  Op& loop_;
  Block& body_;
  const TripSlice& slice_;
  const std::vector<Op*>& loads_;
  const int slots_, ahead_;
  Values rings_;
};

}  // namespace

void copyAhead(Function& function, Schedule& schedule) {
  for (const TripSlice& slice : plannedSlices(schedule.plan, Transport::Copy))
    Pipeliner(slice, schedule.plan.of(*slice.loads()[0])).run();
  removeDeadCode(function);
}

}  // namespace tegula
