#include "schedule/run_ahead.h"

#include <algorithm>

#include "schedule/queries.h"

namespace tegula {
namespace {

// Multiply-adds in a loop: about a microsecond of the tensor cores. Less cannot hide the rest of a program, which then
// needs many small blocks on its multiprocessor more than it needs a producer.
constexpr int64_t kLeastWork = 1 << 22;
constexpr int64_t kFewTrips = 4;

std::optional<int64_t> mostTrips(const Op& loop, const Ranges& ranges) {
  if (const std::optional<int64_t> trips = constantTrips(loop)) return trips;
  const WideInt span = ranges.of(loop.operand(1)).high - ranges.of(loop.operand(0)).low;
  const WideInt step = ranges.of(loop.operand(2)).low;
  if (loop.intAttr("down") != 0 || step <= 0 || span > INT32_MAX) return std::nullopt;
  return int64_t((std::max<WideInt>(span, 0) + step - 1) / step);
}

bool isShort(const Op& loop, const Ranges& ranges) {
  const std::optional<int64_t> trips = mostTrips(loop, ranges);
  int64_t work = 0;
  for (const Op* op : loop.region().walk()) {
    if (op->is(Opcode::Dot)) work += op->type().size() * op->operand(0)->type.shape.back();
  }
  return trips && *trips <= kFewTrips && *trips * work < kLeastWork;
}

bool loopEndsBefore(const Op& load, const Op& later) {
  return loopAround(load) && !shareLoop(load, later) && precedes(load, later);
}

}  // namespace

bool feedsDot(const Value* tile) {
  return std::ranges::any_of(tile->users(), [&](const Op* user) {
    return user->is(Opcode::Permute) ? feedsDot(user->result()) : user->is(Opcode::Dot) && user->operand(2) != tile;
  });
}

bool feeds(const Op& load, const Op& write) {
  const bool takesTile = write.is(Opcode::Store) || write.is(Opcode::Atomic);
  return takesTile && !shareLoop(load, write) && std::ranges::count(dependenciesOf({write.operand(1)}), &load) != 0;
}

bool isInDotLoop(const Op& op) {
  const Op* loop = op.parent();
  return loop && isInnermostFor(*loop) && std::ranges::count(op.block()->walk(), Opcode::Dot, &Op::opcode) != 0;
}

bool hasProducer(const Function& function) {
  return std::ranges::any_of(function.walk(), [](const Op* op) { return isProduced(*op); });
}

RunAhead::RunAhead(const Function& function, const Schedule& schedule)
    : schedule_(schedule), roots_(function), ranges_(function) {
  for (Op* op : function.walk()) {
    if (op->is(Opcode::AwaitLaunch) && !op->parent()) continue;  // the producer waits there too
    if (op->hasAny(Reads | Writes | Orders)) effects_.push_back(op);
    if (op->hasAny(Writes | Orders)) writes_.push_back(op);
  }
}

bool RunAhead::pays(const Op& load) const {
  return isInDotLoop(load) && schedule_.stagesOf(*load.parent()) > 1 && !isShort(*load.parent(), ranges_);
}

std::string RunAhead::obstacle(const Op& load, Producer producer) const {
  if ((schedule_.numWarps + kWarpsPerGroup) * kWarpSize > kMaxThreadsPerBlock)
    return "the block has no room for the warps that would load";
  if (!isRemovable(load) || isOvertaken(load, Writes, [&](const Op& write) { return feeds(load, write); }))
    return "it must stay in order with a store, an atomic or a barrier";
  const bool canCompute =
      std::ranges::all_of(dependenciesOf(load), [&](const Op* op) { return canRun(*op, producer); });
  return canCompute ? "" : "its address, or whether it runs, depends on a tile's values";
}

bool RunAhead::canRun(const Op& op, Producer producer) const {
  if (op.is(Opcode::Load)) {
    // No barrier holds a store back until the producer has loaded, should it work in place through another argument.
    const auto mayReplace = [&](const Op* write) {
      return (write->is(Opcode::Store) || write->is(Opcode::Atomic)) && write->operand(0)->type == op.operand(0)->type;
    };
    return (op.type().isScalar() || producer == Producer::Warpgroup) && isRemovable(op) && !isOvertaken(op, Writes) &&
           std::ranges::none_of(writes_, mayReplace);
  }
  if (op.is(Opcode::Dot) || op.is(Opcode::Gather) || op.is(Opcode::Move)) return false;
  return op.hasAny(Control) || (op.hasAll(Pure) && op.regions().empty());
}

bool RunAhead::isOvertaken(const Op& access, unsigned by, const std::function<bool(const Op&)>& isInOrder) const {
  return std::ranges::any_of(by == Writes ? writes_ : effects_, [&](const Op* other) {
    if (ordersMemory(*other)) return access.hasAny(Writes) || !loopEndsBefore(access, *other);
    if (other == &access || !other->hasAny(by)) return false;
    if (readsBack(*other, access, true) || readsBack(access, *other, isProduced(*other))) return true;
    return roots_.mayShareArgument(pointerOf(*other), pointerOf(access)) && !(isInOrder && isInOrder(*other));
  });
}

// Two arguments may be one array. Only the loads that a loop runs ahead take them to be apart.
bool RunAhead::readsBack(const Op& write, const Op& read, bool runsAhead) const {
  if (!write.hasAny(Writes) || read.hasAny(Writes) || !precedes(write, read)) return false;
  const Op* loop = loopAround(read);
  return !runsAhead || !loop || loop != loopAround(write) || schedule_.stagesOf(*loop) < 2;
}

}  // namespace tegula
