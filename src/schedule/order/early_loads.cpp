#include "schedule/order/early_loads.h"

#include <algorithm>

#include "schedule/common/queries.h"
#include "schedule/order/waits.h"

namespace tegula {
namespace {

// One for each set of arguments that the loop writes.
std::vector<const Op*> writesOf(const Op& loop, const Overlaps& overlaps) {
  std::vector<const Op*> writes;
  for (const Op* op : loop.region().walk()) {
    const auto isAlike = [&](const Op* other) {
      return std::ranges::equal(overlaps.parametersOf(*op), overlaps.parametersOf(*other));
    };
    if (op->hasAny(Writes) && std::ranges::none_of(writes, isAlike)) writes.push_back(op);
  }
  return writes;
}

class LoadFinder {
 public:
  LoadFinder(Op& loop, const Overlaps& overlaps)
      : loop_(loop), overlaps_(overlaps), fences_(loop.region().walk()), writes_(writesOf(loop, overlaps)) {
    std::erase_if(fences_, [](const Op* op) { return !ordersMemory(*op); });
  }

  EarlyLoads find(size_t operands, const std::function<bool(const Op&)>& isWanted) const {
    EarlyLoads found;
    for (Op* op : loop_.region().ops()) {
      if (!op->is(Opcode::Load) || !op->type().isTile() || !canRunEarly(*op) || !isWanted(*op)) continue;
      const auto needed = std::span(op->operands()).first(std::min(operands, op->operands().size()));
      EarlyLoads more;
      if (!extend(found, more, {needed.begin(), needed.end()})) continue;
      found.loads.push_back(op);
      found.carried.insert(found.carried.end(), more.carried.begin(), more.carried.end());
      found.slice.merge(more.slice);
    }
    // A load that others' addresses depend on runs with the slice as it is.
    std::erase_if(found.loads, [&](const Op* load) { return found.slice.contains(load); });
    return found;
  }

 private:
  bool canRunEarly(const Op& op) const {
    if (op.is(Opcode::Yield)) return true;
    if (!isRemovable(op) || op.hasAny(Scheduled)) return false;
    if (!op.is(Opcode::Load)) return true;
    return std::ranges::all_of(fences_, [&](const Op* fence) { return mayRunAhead(op, *fence, overlaps_); }) &&
           std::ranges::all_of(writes_, [&](const Op* write) { return overlaps_.canSeparate(op, *write); });
  }

  // Gathers in `more` what these values need beyond what has been found.
  bool extend(const EarlyLoads& found, EarlyLoads& more, Values pending) const {
    const Block& body = loop_.region();
    while (!pending.empty()) {
      const Value* value = pending.back();
      pending.pop_back();
      if (value->block() != &body) continue;
      if (!value->def()) {
        const int carried = value->index() - 1;
        if (carried < 0 || std::ranges::count(found.carried, carried) + std::ranges::count(more.carried, carried) != 0)
          continue;
        more.carried.push_back(carried);
        pending.push_back(body.yield().operand(carried));
      } else if (!found.slice.contains(value->def()) && more.slice.insert(value->def()).second) {
        for (const Op* op : withNested(*value->def())) {
          if (!canRunEarly(*op)) return false;
          pending.insert(pending.end(), op->operands().begin(), op->operands().end());
        }
      }
    }
    return true;
  }

  Op& loop_;
  const Overlaps& overlaps_;
  std::vector<Op*> fences_;
  const std::vector<const Op*> writes_;
};

}  // namespace

void EarlyLoads::guardOverlaps(const Op& loop, Overlaps& overlaps) const {
  const std::vector<const Op*> writes = writesOf(loop, overlaps);
  for (Op* top : loop.region().ops()) {
    if (!slice.contains(top) && std::ranges::count(loads, top) == 0) continue;
    for (const Op* op : withNested(*top)) {
      for (const Op* write : op->is(Opcode::Load) ? writes : std::vector<const Op*>{}) overlaps.separate(*op, *write);
    }
  }
}

ValueMap EarlyLoads::cloneSlice(const Op& loop, Builder& builder, const Values& state) const {
  const Block& body = loop.region();
  ValueMap map;
  map.set(body.argument(0), state[0]);
  for (size_t i = 0; i < carried.size(); ++i) map.set(body.argument(carried[i] + 1), state[i + 1]);
  for (const Op* op : body.ops()) {
    if (slice.contains(op)) builder.clone(*op, map);
  }
  return map;
}

Values EarlyLoads::nextState(const Op& loop, Builder& builder, const ValueMap& map) const {
  Values next{builder.binary(Opcode::Add, map(loop.region().argument(0)), loop.operand(arg::step))};
  for (const int index : carried) next.push_back(map(loop.region().yield().operand(index)));
  return next;
}

Values EarlyLoads::firstState(Op& loop) const {
  Values first{loop.operand(arg::start)};
  for (const int index : carried) first.push_back(Carried{loop, size_t(index)}.initial());
  return first;
}

EarlyLoads findEarlyLoads(Op& loop, const Overlaps& overlaps, size_t operands,
                          const std::function<bool(const Op&)>& isWanted) {
  return LoadFinder(loop, overlaps).find(operands, isWanted);
}

Value* isInRange(const Op& loop, Builder& builder, Value* index) {
  const DType compared = integerType(bitWidth(index->type.dtype), true);
  const bool isDown = loop.get(attr::down) != 0;
  const auto isInOrder = [&](Opcode test, Value* a, Value* b) {
    Value* low = builder.cast(isDown ? b : a, compared);
    return builder.binary(test, low, builder.cast(isDown ? a : b, compared));
  };
  Value* isBeforeStop = isInOrder(Opcode::Lt, index, loop.operand(arg::stop));
  if (constantInteger(loop.operand(arg::step)) == (isDown ? -1 : 1) || index == loop.operand(arg::start))
    return isBeforeStop;
  return builder.binary(Opcode::And, isBeforeStop,
                        isInOrder(Opcode::Le, loop.operand(arg::start), index));  // or it has wrapped
}

}  // namespace tegula
