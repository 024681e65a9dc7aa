// Sizes the producer, and decides how many blocks share a multiprocessor.
//
// One warp is enough to run TMA, but it takes as many registers as any other. Where the consumers may miss those,
// the producer is a whole warpgroup, which can hand nearly all of its own over to them. One that copies by cp.async is
// always a warpgroup, and keeps what its addresses need.
#include <algorithm>

#include "schedule/common/queries.h"
#include "schedule/common/registers.h"
#include "schedule/passes.h"
#include "support/bits.h"

namespace tegula {
namespace {

constexpr int kProducerRegisters = 24, kRegistersToBuildMaps = 56;
constexpr int kMostProducerRegisters = 88;
constexpr int kRegistersBesideAddresses = 40;
constexpr int kMostRegisters = 248, kRegisterNames = 255;
constexpr int kMostBlocks = 4;

int roundedDown(int64_t registers) { return int(std::min<int64_t>(registers / 8 * 8, kMostRegisters)); }

int registersForCopies(const Block& producer) {
  int64_t most = 0;
  for (const Op* op : producer.walk()) {
    if (!isLoop(*op)) continue;
    int64_t addresses = 0;
    for (const Op* copy : op->region().ops()) {
      if (copy->is(Opcode::CopyAsync))
        addresses += copy->operand(arg::pointer)->type.layout->registerCount() / copy->get(attr::width);
    }
    most = std::max(most, addresses);
  }
  return int(std::min<int64_t>(alignUp(kRegistersBesideAddresses + 2 * most, 8), kMostProducerRegisters));
}

int registersForWidestDot(const Function& function) {
  int64_t columns = 0;
  for (const Op* op : function.walk()) columns = std::max(columns, op->get(attr::columns));
  return registersForDot(columns);
}

// Left to itself, ptxas may answer accumulators that cannot fit by going down to 32 registers, and spill far more.
void grantAllRegisters(const Function& function, Schedule& schedule) {
  const int most = registersFor(schedule.numWarps);
  const bool hasDots = std::ranges::any_of(function.walk(), [](const Op* op) { return isDot(*op); });
  if (schedule.maxRegisters == 0 && hasDots && registersNeeded(function.body()) > 2 * most)
    schedule.maxRegisters = most == kMostRegisters ? kRegisterNames : most;
}

}  // namespace

// Each of a multiprocessor's four quarters has its own registers.
int registersFor(int warps) {
  return roundedDown(kRegistersPerMultiprocessor / kWarpsPerGroup / kWarpSize / ceilDiv(warps, kWarpsPerGroup));
}

void divideRegisters(Function& function, Schedule& schedule) {
  Op* roles = rolesOf(function);
  if (!roles) return grantAllRegisters(function, schedule);
  const int consumers = schedule.numWarps, needed = registersNeeded(roles->region(0));
  const bool canReallocate = consumers >= kWarpsPerGroup && schedule.maxRegisters == 0;
  LaunchPlan& plan = schedule.launch;

  int blocks = needed > kRegistersBesideTiles ? kMostBlocks : 1;  // without dots, there is no estimate to cap it by
  while (blocks > 1 && plan.sharedBytes > sharedBytesFor(blocks, schedule.target)) --blocks;
  const bool copies = roles->has(attr::copied);
  const bool builds = std::ranges::count(roles->region(1).walk(), Opcode::BuildMap, &Op::opcode) != 0;
  const int kept =
      std::max(copies ? registersForCopies(roles->region(1)) : 0, builds ? kRegistersToBuildMaps : kProducerRegisters);
  int producers = copies ? kWarpsPerGroup : 1;
  for (;; --blocks) {
    const int alike = registersFor(blocks * (consumers + producers));
    const int atLaunch = registersFor(blocks * (consumers + kWarpsPerGroup));
    const int afterwards = roundedDown(atLaunch + (atLaunch - kept) * kWarpsPerGroup / consumers);
    const bool suffices = needed <= afterwards && atLaunch >= registersForWidestDot(function);
    if (canReallocate && afterwards > alike && (blocks == 1 || (needed > alike && suffices))) {
      producers = kWarpsPerGroup;
      schedule.maxRegisters = atLaunch;
      roles->set({attr::registers, std::vector<int64_t>{afterwards, kept}});
      break;
    }
    const bool fits = std::max(needed, kept) <= alike;
    if (fits && schedule.maxRegisters == 0) schedule.maxRegisters = alike;
    if (fits || blocks == 1) break;
  }
  roles->set({attr::warps, std::vector<int64_t>{consumers, producers}});
  plan.threads = (consumers + producers) * kWarpSize;
  if (plan.residentBlocks > 0) plan.residentBlocks = blocks;
  schedule.note(*roles, format("specialized: $0 warps compute and $1 load", consumers, producers));
}

}  // namespace tegula
