#include "schedule/order/run_ahead.h"

#include <algorithm>

#include "schedule/common/loop_work.h"
#include "schedule/common/queries.h"
#include "schedule/order/global_order.h"
#include "schedule/order/waits.h"

namespace tegula {
namespace {

// The consumers wait for a tile before they go on to any write, so its load passes only what comes before it. Nothing
// waits for what the producer loads for its own use, unless that goes into such a tile on the way to the write.
bool isAwaited(const Op& source, const Op& load, const Op& write) {
  const bool isOnTheWay = source.block() == load.block() ||
                          std::ranges::any_of(load.block()->ops(), [&](const Op* op) { return op->contains(write); });
  return isOnTheWay && precedes(source, load) && precedes(load, write);
}

}  // namespace

RunAhead::RunAhead(const Function& function, Schedule& schedule) : schedule_(schedule), overlaps_(schedule.overlaps()) {
  for (Op* op : function.walk()) {
    if (op->is(Opcode::AwaitLaunch) && !op->parent()) continue;  // the producer waits there too
    if (op->hasAny(Reads | Writes) || ordersMemory(*op)) effects_.push_back(op);
    if (op->hasAny(Writes) || ordersMemory(*op)) writes_.push_back(op);
  }
}

std::optional<Obstacle> RunAhead::obstacle(const Op& load, Producer producer) const {
  if (schedule_.keepsThreads)
    return Obstacle{"the kernel waits for other programs or sees its threads, so its block cannot grow"};
  if ((schedule_.plan.warps + kWarpsPerGroup) * kWarpSize > kMaxThreadsPerBlock)
    return Obstacle{"the block has no room for the warps that would load", "use fewer warps"};
  if (!std::ranges::all_of(dependenciesOf(load), [&](const Op* op) { return canRun(*op, producer); }))
    return Obstacle{"its address, or whether it runs, depends on a tile's values",
                    "compute the address from scalars and tl.arange alone"};
  if (isRemovable(load) && protectionOf(load)) return std::nullopt;
  return Obstacle{"it must stay in order with a store, an atomic or a barrier", kOrderAdvice};
}

bool RunAhead::needsGates(const Op& load) const {
  const std::optional<Protection> protection = protectionOf(load);
  return protection && !protection->gated.empty();
}

bool RunAhead::mayDrain(const Op& store, const std::vector<Op*>& others) const {
  const auto awaitsIt = [&](const Op* op) {
    return releases(*op) && mayPrecede(store, *op) && !needsNoRelease(store, *op);
  };
  return std::ranges::none_of(writes_, awaitsIt) &&
         std::ranges::all_of(passedBy(store, others), [&](const Op* other) { return mayPassOrWait(store, *other); });
}

void RunAhead::guardLoad(const Op& load) {
  const std::optional<Protection> protection = protectionOf(load);
  TEGULA_CHECK(protection.has_value());
  for (const auto& [read, write] : protection->apart) overlaps_.separate(*read, *write);
  std::ranges::copy(protection->gated, std::back_inserter(schedule_.plan.gates));
  if (!protection->gated.empty()) schedule_.note(load, "it waits at a gate wherever it may meet a write");
}

void RunAhead::guardStore(const Op& store, const std::vector<Op*>& others) {
  for (const Op* other : passedBy(store, others)) overlaps_.separate(store, *other);
}

// A gate may need further loads of the producer, which then need protection in their turn. Each meeting empties the
// rings, so only a stream of operands is worth one. Any other load had better stay with the consumers.
std::optional<RunAhead::Protection> RunAhead::protectionOf(const Op& load) const {
  std::vector<Op*> reads{load.result()->def()};
  const auto addReads = [&](const std::vector<Op*>& ops) {
    for (Op* op : ops) {
      if (op->is(Opcode::Load) && std::ranges::count(reads, op) == 0) reads.push_back(op);
    }
  };
  addReads(dependenciesOf(load));
  const size_t needed = reads.size();
  const bool isStreamed = loopAround(load) && streamsToDots(*loopAround(load));
  Protection protection;
  for (size_t i = 0; i < reads.size(); ++i) {
    Op* read = reads[i];
    for (Op* write : writes_) {
      const bool follows = mayPrecede(*write, *read);
      const bool leads = i > 0 && mayPrecede(*read, *write) && !(i < needed && isAwaited(*read, load, *write));
      if (!follows && !leads) continue;
      if (follows ? !mayRunAhead(*read, *write, overlaps_) : ordersMemory(*write) && !write->has(attr::quiet))
        return std::nullopt;
      const bool isApart = overlaps_.canSeparate(*read, *write);
      if (isApart) protection.apart.emplace_back(read, write);
      const size_t before = protection.gated.size();
      if (follows && !isApart) protection.gated.push_back({write, read});
      if (leads && (!isApart || releases(*write))) protection.gated.push_back({read, write});
      if (protection.gated.size() == before) continue;
      if (!isStreamed || !gates_.canKeep(protection.gated.back())) return std::nullopt;
      addReads(gates_.loadsFor(*read));
      addReads(gates_.loadsFor(*write));
    }
  }
  return protection;
}

// Where no guard keeps the two apart, insert-barriers makes the store wait for an earlier access, and a later one wait
// until the store has landed. That only pays if other work lies in between, as the dots of a next tile do.
bool RunAhead::mayPassOrWait(const Op& store, const Op& other) const {
  if (ordersMemory(other) && (!other.has(attr::quiet) || acquires(other))) return false;
  if (overlaps_.canSeparate(store, other) || schedule_.plan.waitsAtGate(other, store)) return true;
  if (schedule_.keepsThreads || schedule_.plan.isProduced(other) || precedes(store, other)) return false;
  const Op* loop = loopAround(store);
  return !shareLoop(store, other) || hasInnerDots(*loop);
}

std::vector<const Op*> RunAhead::passedBy(const Op& store, const std::vector<Op*>& others) const {
  std::vector<const Op*> passed;
  for (const Op* other : effects_) {
    const bool hasArrived = schedule_.plan.isProduced(*other) && !mayPrecede(store, *other);
    if (!hasArrived && std::ranges::count(others, other) == 0) passed.push_back(other);
  }
  return passed;
}

}  // namespace tegula
