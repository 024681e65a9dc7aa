#include "schedule/order/run_ahead.h"

#include <algorithm>

#include "schedule/common/queries.h"
#include "schedule/order/waits.h"

namespace tegula {
namespace {

// Multiply-adds in a loop: about a microsecond of the tensor cores. Less cannot hide the rest of a program, which then
// needs many small blocks on its multiprocessor more than it needs a producer.
constexpr int64_t kLeastWork = 1 << 22;
constexpr int64_t kFewTrips = 4;

std::optional<int64_t> mostTrips(const Op& loop, const Ranges& ranges) {
  if (!loop.is(Opcode::For)) return std::nullopt;
  if (const std::optional<int64_t> trips = constantTrips(loop)) return trips;
  const WideInt span = ranges.of(loop.operand(arg::stop)).high - ranges.of(loop.operand(arg::start)).low;
  const WideInt step = ranges.of(loop.operand(arg::step)).low;
  if (loop.get(attr::down) != 0 || step <= 0 || span > INT32_MAX) return std::nullopt;
  return int64_t((std::max<WideInt>(span, 0) + step - 1) / step);
}

bool isShort(const Op& loop, const Ranges& ranges) {
  const std::optional<int64_t> trips = mostTrips(loop, ranges);
  int64_t work = 0;
  for (const Op* op : loop.regions().back()->walk()) {
    if (op->is(Opcode::Dot)) work += op->type().size() * op->operand(arg::a)->type.shape.back();
  }
  return trips && *trips <= kFewTrips && *trips * work < kLeastWork;
}

bool canRun(const Op& op, RunAhead::Producer producer) {
  if (op.is(Opcode::Load))
    return (op.type().isScalar() || producer == RunAhead::Producer::Warpgroup) && isRemovable(op);
  if (op.is(Opcode::Dot) || op.is(Opcode::Gather) || op.is(Opcode::Move)) return false;
  return op.hasAny(Control) || (op.hasAll(Pure) && op.regions().empty());
}

}  // namespace

bool feedsDot(const Value* tile) {
  return std::ranges::any_of(tile->users(), [&](const Op* user) {
    return user->is(Opcode::Permute) ? feedsDot(user->result())
                                     : user->is(Opcode::Dot) && user->operand(arg::acc) != tile;
  });
}

bool isInDotLoop(const Op& op) {
  const Op* loop = loopAround(op);
  const auto isItsDot = [&](const Op* other) { return other->is(Opcode::Dot) && loopAround(*other) == loop; };
  return loop && std::ranges::any_of(loop->regions().back()->walk(), isItsDot);
}

bool hasProducer(const Function& function) {
  return std::ranges::any_of(function.walk(), [](const Op* op) { return isProduced(*op); });
}

RunAhead::RunAhead(const Function& function, Schedule& schedule)
    : schedule_(schedule), overlaps_(schedule.overlaps()), ranges_(function) {
  for (Op* op : function.walk()) {
    if (op->is(Opcode::AwaitLaunch) && !op->parent()) continue;  // the producer waits there too
    if (op->hasAny(Reads | Writes) || ordersMemory(*op)) effects_.push_back(op);
    if (op->hasAny(Writes) || ordersMemory(*op)) writes_.push_back(op);
  }
}

bool RunAhead::pays(const Op& load) const {
  return isInDotLoop(load) && schedule_.stagesOf(*loopAround(load)) > 1 && !isShort(*loopAround(load), ranges_);
}

std::optional<Obstacle> RunAhead::obstacle(const Op& load, Producer producer) const {
  if (schedule_.keepsThreads)
    return Obstacle{"the kernel waits for other programs or sees its threads, so its block cannot grow"};
  if ((schedule_.numWarps + kWarpsPerGroup) * kWarpSize > kMaxThreadsPerBlock)
    return Obstacle{"the block has no room for the warps that would load", "use fewer warps"};
  if (!std::ranges::all_of(dependenciesOf(load), [&](const Op* op) { return canRun(*op, producer); }))
    return Obstacle{"its address, or whether it runs, depends on a tile's values",
                    "compute the address from scalars and tl.arange alone"};
  if (isRemovable(load) && areHarmless(passingsOfLoad(load))) return std::nullopt;
  return Obstacle{"it must stay in order with a store, an atomic or a barrier", kOrderAdvice};
}

bool RunAhead::mayDrain(const Op& store, const std::vector<Op*>& others) const {
  return areHarmless(passingsOfStore(store, others));
}

void RunAhead::guardLoad(const Op& load) {
  for (const auto& [access, other] : passingsOfLoad(load)) overlaps_.separate(*access, *other);
}

void RunAhead::guardStore(const Op& store, const std::vector<Op*>& others) {
  for (const auto& [access, other] : passingsOfStore(store, others)) overlaps_.separate(*access, *other);
}

// The consumers wait for a tile before they go on to any write, so its load passes only what comes before it. Nothing
// waits for what the producer loads for its own use, unless that goes into such a tile beside it.
RunAhead::Passings RunAhead::passingsOfLoad(const Op& load) const {
  std::vector<Op*> sources = dependenciesOf(load);
  std::erase_if(sources, [](const Op* op) { return !op->is(Opcode::Load); });
  Passings passings;
  for (const Op* write : writes_) {
    if (mayPrecede(*write, load)) passings.emplace_back(&load, write);
    for (const Op* source : sources) {
      const bool isAwaited = source->block() == load.block() && precedes(*source, load) && precedes(load, *write);
      if (!isAwaited || mayPrecede(*write, *source)) passings.emplace_back(source, write);
    }
  }
  return passings;
}

RunAhead::Passings RunAhead::passingsOfStore(const Op& store, const std::vector<Op*>& others) const {
  Passings passings;
  for (const Op* other : effects_) {
    const bool hasArrived = isProduced(*other) && !mayPrecede(store, *other);
    if (!hasArrived && std::ranges::count(others, other) == 0) passings.emplace_back(&store, other);
  }
  return passings;
}

bool RunAhead::areHarmless(const Passings& passings) const {
  return std::ranges::all_of(passings, [&](const auto& passing) {
    return !ordersMemory(*passing.second) && overlaps_.canSeparate(*passing.first, *passing.second);
  });
}

}  // namespace tegula
