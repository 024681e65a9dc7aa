// Sizes the rings of outer loops and the producer, and decides how many blocks share a multiprocessor.
//
// One warp is enough to run TMA, but it takes as many registers as any other. Where the consumers may miss those,
// the producer is a whole warpgroup, which can hand nearly all of its own over to them. One that copies by cp.async is
// always a warpgroup, and keeps what its addresses need.
#include <algorithm>

#include "schedule/common/buffers.h"
#include "schedule/common/queries.h"
#include "schedule/common/registers.h"
#include "schedule/finish/allocate_shared.h"
#include "schedule/planner/planner.h"
#include "support/bits.h"

namespace tegula {
namespace {

constexpr int kRegistersToBuildMaps = 56;
constexpr int kMostProducerRegisters = 88;
constexpr int kRegistersBesideAddresses = 40;

int registersForCopies(const Block& producer) {
  int64_t most = 0;
  for (const Op* op : producer.walk()) {
    if (!isLoop(*op)) continue;
    int64_t addresses = 0;
    for (const Op* copy : bodyOf(*op).walk()) {
      if (copy->is(Opcode::CopyAsync) && loopAround(*copy) == op)
        addresses += copy->operand(arg::pointer)->type.layout->registerCount() / copy->get(attr::width);
    }
    most = std::max(most, addresses);
  }
  return int(std::min<int64_t>(alignUp(kRegistersBesideAddresses + 2 * most, kRegisterStep), kMostProducerRegisters));
}

int registersForWidestDot(const Function& function) {
  int64_t columns = 0;
  for (const Op* op : function.walk()) columns = std::max(columns, op->get(attr::columns));
  return registersForDot(columns);
}

// Left to itself, ptxas may answer accumulators that cannot fit by going down to 32 registers, and spill far more.
void grantAllRegisters(const Function& function, Schedule& schedule) {
  const int most = registersFor(schedule.plan.warps);
  const bool hasDots = std::ranges::any_of(function.walk(), [](const Op* op) { return isDot(*op); });
  if (schedule.maxRegisters == 0 && hasDots && registersNeeded(function.body()) > 2 * most)
    schedule.maxRegisters = most == kMostRegisters ? kRegisterNames : most;
}

}  // namespace

RegisterShares shareRegisters(const Op& roles, int needed, int sharedBytes, const Schedule& schedule) {
  const int consumers = schedule.plan.warps;
  const bool canReallocate = consumers >= kWarpsPerGroup && schedule.maxRegisters == 0;
  const bool copies = roles.has(attr::copied);
  const bool builds = std::ranges::count(roles.region(1).walk(), Opcode::BuildMap, &Op::opcode) != 0;
  const int kept =
      std::max(copies ? registersForCopies(roles.region(1)) : 0, builds ? kRegistersToBuildMaps : kFewestRegisters);
  const int producers = copies ? kWarpsPerGroup : 1;
  // Without dots, there is no estimate to cap the registers by.
  for (int blocks = needed > kRegistersBesideTiles ? blocksWithin(sharedBytes, schedule.target) : 1;; --blocks) {
    const int alike = registersFor(blocks * (consumers + producers));
    const int atLaunch = registersFor(blocks * (consumers + kWarpsPerGroup));
    const int afterwards = grantedRegisters(atLaunch + (atLaunch - kept) * kWarpsPerGroup / consumers);
    const bool suffices = needed <= afterwards && atLaunch >= registersForWidestDot(roles.function());
    if (canReallocate && afterwards > alike && (blocks == 1 || (needed > alike && suffices)))
      return {blocks, kWarpsPerGroup, atLaunch, afterwards, kept};
    const bool fits = std::max(needed, kept) <= alike;
    if (fits || blocks == 1) return {blocks, producers, fits ? alike : 0};
  }
}

// With one slot for what an outer loop loads, such as attention's queries, the producer waits for the end of the inner
// loop before it can load anything for the next round. So that gets a second, where shared memory has room to spare.
void planSlots(Function& function, Schedule& schedule) {
  if (!rolesOf(function) || !schedule.considers("deepen-rings")) return;
  int64_t used = sharedBytesNeeded(function, schedule);
  const int room = sharedBytesFor(blocksWithin(int(used), schedule.target), schedule.target);
  const auto isRepeated = [&](const Op* step) {
    return step->is(Opcode::RingAcquire) && loopAround(*step) && schedule.stagesOf(*loopAround(*step)) > 1;
  };
  for (const Op* ring : function.body().ops()) {
    if (!ring->is(Opcode::Ring) || ring->type().slots > 1) continue;
    const std::vector<Op*>& steps = ring->result()->users();
    const auto acquire = std::ranges::find_if(steps, isRepeated);
    if (acquire == steps.end()) continue;
    const Values& buffers = (*acquire)->operands();
    int64_t more = 0;
    for (const Value* buffer : buffers) more += bufferBytes(buffer);
    if (used + more > room) continue;
    used += more;
    for (AccessPlan& access : schedule.plan.accesses) {
      if (!access.isProduced() || !access.op->block()) continue;
      if (std::ranges::count(buffers, allocationOf(access.op->operand(arg::buffer))) != 0) access.slots = 2;
    }
  }
}

void planRegisters(Function& function, Schedule& schedule) {
  const Op* roles = rolesOf(function);
  if (!roles) return grantAllRegisters(function, schedule);
  const int needed = registersNeeded(roles->region(0));
  const RegisterShares shares = shareRegisters(*roles, needed, schedule.launch.sharedBytes, schedule);
  Plan& plan = schedule.plan;
  plan.blocks = shares.blocks;
  plan.producerWarps = shares.producerWarps;
  plan.registers = shares.consumers;
  plan.producerRegisters = shares.producer;
  if (schedule.maxRegisters == 0) schedule.maxRegisters = shares.atLaunch;
  schedule.pass = "plan-blocks";
  schedule.note(*roles, format("specialized: $0 warps compute and $1 load", plan.warps, plan.producerWarps));
}

}  // namespace tegula
