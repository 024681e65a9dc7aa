// Sizes the producer, and decides how many blocks share a multiprocessor.
//
// One warp is enough to run TMA, but it takes as many registers as any other. Where the consumers may miss those,
// the producer is a whole warpgroup, which can hand nearly all of its own over to them.
#include <algorithm>
#include <functional>
#include <numeric>

#include "schedule/passes.h"
#include "schedule/queries.h"
#include "support/bits.h"

namespace tegula {
namespace {

constexpr int kProducerRegisters = 24;
constexpr int kRegistersBesideTiles = 48;
constexpr int kRegistersBesideDot = 32;
constexpr int kMostRegisters = 248;
constexpr int kMostBlocks = 4;

int roundedDown(int64_t registers) { return int(std::min<int64_t>(registers / 8 * 8, kMostRegisters)); }

// Each of a multiprocessor's four quarters has its own registers.
int registersFor(int warps) {
  return roundedDown(kRegistersPerMultiprocessor / kWarpsPerGroup / kWarpSize / ceilDiv(warps, kWarpsPerGroup));
}

// An estimate: the most that tiles of data take at once. Indices and masks are mostly folded into instructions, and a
// shape op only keeps its operand alive.
int registersNeeded(const Block& body) {
  const std::vector<Op*> ops = body.walk();
  std::unordered_map<const Op*, size_t> positions;
  for (const Op* op : ops) positions.emplace(op, positions.size());
  const std::function<size_t(const Value*)> endOf = [&](const Value* value) {
    size_t end = 0;
    for (Op* user : value->users()) {
      const Op& holder = ancestorIn(*value->block(), *user);
      end = std::max(end, positions[&holder == user ? user : holder.next()]);
      if (user->hasAny(Rearranges)) end = std::max(end, endOf(user->result()));
    }
    return end;
  };

  std::vector<int64_t> change(ops.size());
  const auto count = [&](const Values& values, const Op* from) {
    for (const Value* value : values) {
      const bool isData = isFloat(value->type.dtype) || (value->def() && isDot(*value->def()));
      if (!value->type.isTile() || value->type.isPointer || !isData || !value->isUsed()) continue;
      const int64_t bytes = int64_t(value->type.layout->registerCount()) * value->type.elementBytes();
      change[positions[from]] += bytes;
      change[std::max(endOf(value), positions[from])] -= bytes;
    }
  };
  for (const Op* op : ops) {
    for (const Block* region : op->regions()) count(region->arguments(), region->first());
    if (!op->hasAny(Rearranges)) count(op->results(), op->regions().empty() ? op : op->next());
  }
  std::partial_sum(change.begin(), change.end(), change.begin());
  return int(std::ranges::max(change) / 4 + kRegistersBesideTiles);
}

// ptxas holds each single wgmma to the registers at launch, whatever the warps claim later.
int registersForWidestDot(const Function& function) {
  int64_t columns = 0;
  for (const Op* op : function.walk()) columns = std::max(columns, op->intAttr("columns"));
  return int(columns / 2 + kRegistersBesideDot);
}

}  // namespace

void divideRegisters(Function& function, Schedule& schedule) {
  Op* roles = rolesOf(function);
  if (!roles) return;
  const int consumers = schedule.numWarps, needed = registersNeeded(roles->region(0));
  const bool canReallocate = consumers >= kWarpsPerGroup && schedule.maxRegisters == 0;
  LaunchPlan& plan = schedule.plan;

  int blocks = needed > kRegistersBesideTiles ? kMostBlocks : 1;  // without dots, there is no estimate to cap it by
  while (blocks > 1 && plan.sharedBytes > sharedBytesFor(blocks, schedule.target)) --blocks;
  int producers = 1;
  for (;; --blocks) {
    const int alike = registersFor(blocks * (consumers + 1));
    const int atLaunch = registersFor(blocks * (consumers + kWarpsPerGroup));
    const int afterwards = roundedDown(atLaunch + (atLaunch - kProducerRegisters) * kWarpsPerGroup / consumers);
    const bool suffices = needed <= afterwards && atLaunch >= registersForWidestDot(function);
    if (canReallocate && afterwards > alike && (blocks == 1 || (needed > alike && suffices))) {
      producers = kWarpsPerGroup;
      schedule.maxRegisters = atLaunch;
      roles->setAttr({"registers", std::vector<int64_t>{afterwards, kProducerRegisters}});
      break;
    }
    if (needed <= alike && schedule.maxRegisters == 0) schedule.maxRegisters = alike;
    if (needed <= alike || blocks == 1) break;
  }
  roles->setAttr({"warps", std::vector<int64_t>{consumers, producers}});
  plan.threads = (consumers + producers) * kWarpSize;
  if (plan.residentBlocks > 0) plan.residentBlocks = blocks;
  schedule.note(*roles, format("specialized: $0 warps compute and $1 load", consumers, producers));
}

}  // namespace tegula
