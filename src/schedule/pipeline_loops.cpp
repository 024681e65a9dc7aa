// Runs a loop's loads some iterations ahead of its arithmetic, through a ring of buffers in shared memory.
//
//   for i:                        for slot in 0..stages-1: produce(slot)
//     %x = load address(i)   =>   for i:
//     use %x                        ring_wait
//                                   produce(the slot that the last iteration read)
//                                   use read_shared(slot)
//                                   ring_release
//
// The producer has its own copy of the index and of the carried values that addresses depend on. It stops where the
// loop does, so it never loads for an iteration that does not happen.
#include <algorithm>
#include <unordered_set>

#include "analysis/dead_code.h"
#include "analysis/effects.h"
#include "ir/builder.h"
#include "layout/hardware.h"
#include "schedule/global_access.h"
#include "schedule/passes.h"
#include "schedule/queries.h"

namespace tegula {
namespace {

constexpr int kNarrowestCopyBytes = 4;
constexpr int kBounds = 3;  // the operands of a `for` before its initial values

// All of a loop's body that some addresses and masks depend on.
struct Slice {
  std::unordered_set<const Op*> ops;
  std::vector<int> carried;
};

class LoadFinder {
 public:
  LoadFinder(Op& loop, const Alignment& alignment, const PointerRoots& roots)
      : loop_(loop), alignment_(alignment), roots_(roots), inside_(loop.region().walk()) {}

  std::vector<Op*> find(Slice& slice) const {
    const bool pays = loop_.hasAttr("stages") || std::ranges::any_of(inside_, [](Op* op) { return isDot(*op); });
    if (!pays || std::ranges::any_of(inside_, [](Op* op) { return ordersMemory(*op); })) return {};

    std::vector<Op*> loads;
    for (Op* op : loop_.region().ops()) {
      if (!op->is(Opcode::Load) || !op->type().isTile() || !canRunEarly(*op)) continue;
      if (GlobalAccess(*op, alignment_).width() * op->type().elementBytes() < kNarrowestCopyBytes) continue;
      Slice wider = slice;
      if (!extend(wider, op->operand(0)) || !extend(wider, op->optionalOperand(1))) continue;
      slice = std::move(wider);
      loads.push_back(op);
    }
    // A load that others' addresses depend on runs in the producer as it is.
    std::erase_if(loads, [&](const Op* load) { return slice.ops.contains(load); });
    return loads;
  }

 private:
  bool canRunEarly(const Op& op) const {
    if (op.is(Opcode::Yield)) return true;
    if (!isRemovable(op) || op.hasAny(Scheduled)) return false;
    return !op.is(Opcode::Load) || std::ranges::none_of(inside_, [&](const Op* other) {
      return other->hasAny(Writes) && roots_.mayShareArgument(pointerOf(*other), pointerOf(op));
    });
  }

  bool extend(Slice& slice, Value* root) const {
    const Block& body = loop_.region();
    for (Values pending{root}; !pending.empty();) {
      const Value* value = pending.back();
      pending.pop_back();
      if (!value || value->block() != &body) continue;
      if (!value->def()) {
        const int carried = value->index() - 1;
        if (carried < 0 || std::ranges::count(slice.carried, carried) != 0) continue;
        slice.carried.push_back(carried);
        pending.push_back(body.yield().operand(carried));
      } else if (slice.ops.insert(value->def()).second) {
        for (const Op* op : withNested(*value->def())) {
          if (!canRunEarly(*op)) return false;
          pending.insert(pending.end(), op->operands().begin(), op->operands().end());
        }
      }
    }
    return true;
  }

  Op& loop_;
  const Alignment& alignment_;
  const PointerRoots& roots_;
  const std::vector<Op*> inside_;
};

class Pipeliner {
 public:
  Pipeliner(Op& loop, std::vector<Op*> loads, Slice slice, int stages)
      : loop_(loop), body_(loop.region()), loads_(std::move(loads)), slice_(std::move(slice)), stages_(stages) {}

  void run(const Alignment& alignment) {
    Builder outside = Builder::before(prologuePlace());
    for (Op* load : loads_) {
      const GlobalAccess access(*load, alignment);
      access.recordIn(*load);
      const Type& tile = load->type();
      Type ring = tile.withLayout(swizzled(tile.shape, access.axis(), tile.elementBytes()));
      ring.slots = stages_;
      rings_.push_back(outside.value(Opcode::Alloc, {}, ring));
    }
    Values state;
    for (Value* initial : fillRing(outside)) state.push_back(carry(initial));
    Value* reading = carry(outside.integer(DType::I32, 0));
    Value* writing = carry(outside.integer(DType::I32, stages_ - 1));

    Op& wait = Builder::atStart(body_, loop_.loc).op(Opcode::RingWait, rings_, {}, {{"pending", stages_ - 2}});
    Builder inside = Builder::after(refillPlace(wait));
    inside.loc = loop_.loc;
    for (Value* next : produce(inside, state, writing)) body_.yield().addOperand(next);
    for (size_t i = 0; i < loads_.size(); ++i) consume(*loads_[i], slotOf(Builder::after(wait), rings_[i], reading));

    Builder end = Builder::before(body_.yield());
    Value* following = end.binary(Opcode::Add, reading, end.integer(DType::I32, 1));
    Value* wraps = end.binary(Opcode::Eq, following, end.integer(DType::I32, stages_));
    body_.yield().addOperand(end.select(wraps, end.integer(DType::I32, 0), following));
    body_.yield().addOperand(reading);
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

  Value* carry(Value* initial) {
    loop_.addOperand(initial);
    loop_.addResult(initial->type);
    return body_.addArgument(initial->type);
  }

  // The producer's state is its index, then its carried values.
  Values fillRing(Builder& builder) {
    Values operands{builder.integer(DType::I32, 0), builder.integer(DType::I32, stages_ - 1),
                    builder.integer(DType::I32, 1), loop_.operand(0)};
    for (const int carried : slice_.carried) operands.push_back(loop_.operand(kBounds + carried));
    const std::span<Value* const> all(operands);
    Op& prologue = builder.op(Opcode::For, operands, typesOf(all.subspan(kBounds)));
    Block& body = prologue.addRegion(typesOf(all.subspan(kBounds - 1)));
    Builder inside = Builder::atEnd(body, loop_.loc);
    const Values state(body.arguments().begin() + 1, body.arguments().end());
    inside.op(Opcode::Yield, produce(inside, state, body.argument(0)));
    return prologue.results();
  }

  Value* isInRange(Builder& builder, Value* index) const {
    const DType compared = integerType(bitWidth(index->type.dtype), true);
    Value *low = builder.cast(index, compared), *high = builder.cast(loop_.operand(1), compared);
    if (loop_.intAttr("down") != 0) std::swap(low, high);
    return builder.binary(Opcode::Lt, low, high);
  }

  Values produce(Builder& builder, const Values& state, Value* slot) {
    builder.op(Opcode::RingAcquire, rings_);
    Op& guard = builder.op(Opcode::If, {isInRange(builder, state[0])}, typesOf(state));
    builder.op(Opcode::RingPublish, rings_);
    Builder step = Builder::atEnd(guard.addRegion(), loop_.loc);
    Builder::atEnd(guard.addRegion(), loop_.loc).op(Opcode::Yield, state);

    ValueMap map;
    map.set(body_.argument(0), state[0]);
    for (size_t i = 0; i < slice_.carried.size(); ++i) map.set(body_.argument(slice_.carried[i] + 1), state[i + 1]);
    for (const Op* op : body_.ops()) {
      if (slice_.ops.contains(op)) step.clone(*op, map);
    }
    for (size_t i = 0; i < loads_.size(); ++i) {
      Values operands{slotOf(step, rings_[i], slot), map(loads_[i]->operand(0))};
      if (Value* mask = loads_[i]->optionalOperand(1)) operands.push_back(map(mask));
      step.op(Opcode::CopyAsync, operands, {}, loads_[i]->attrs()).loc = loads_[i]->loc;
    }
    Values next{step.binary(Opcode::Add, state[0], loop_.operand(2))};
    for (const int carried : slice_.carried) next.push_back(map(body_.yield().operand(carried)));
    step.op(Opcode::Yield, next);
    return guard.results();
  }

  static void consume(Op& load, Value* slot) {
    Value* other = load.optionalOperand(2);
    if (!other || constantBits(other) == 0) return readFromSlot(load.result(), slot);
    Builder builder = Builder::before(load);
    load.replaceWith(builder.select(load.operand(1), builder.value(Opcode::ReadShared, {slot}, load.type()), other));
  }

  Op& loop_;
  Block& body_;
  const std::vector<Op*> loads_;
  const Slice slice_;
  const int stages_;
  Values rings_;
};

}  // namespace

void pipelineLoops(Function& function, Schedule& schedule) {
  if (!schedule.target.hasAsyncCopy) return;
  const Alignment alignment(function);
  const PointerRoots roots(function);
  for (Op* loop : function.walk()) {
    if (!isInnermostFor(*loop)) continue;
    const int stages = schedule.stagesOf(*loop);
    if (stages < 2) continue;
    Slice slice;
    std::vector<Op*> loads = LoadFinder(*loop, alignment, roots).find(slice);
    if (loads.empty()) continue;
    Pipeliner(*loop, std::move(loads), std::move(slice), stages).run(alignment);
    schedule.note(*loop, format("pipelined by cp.async, in $0 stages", stages));
    schedule.deepestRing = std::max(schedule.deepestRing, stages);
  }
  removeDeadCode(function);
}

}  // namespace tegula
