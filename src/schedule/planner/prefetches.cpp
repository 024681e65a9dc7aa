// Decides for which loads L2 is asked beforehand: those after a loop of dots, and those of a long elementwise program.
#include <algorithm>

#include "schedule/common/global_access.h"
#include "schedule/common/loop_work.h"
#include "schedule/common/opening_loads.h"
#include "schedule/common/queries.h"
#include "schedule/planner/planner.h"
#include "schedule/tma/element_region.h"
#include "support/bits.h"

namespace tegula {
namespace {

// Multiply-adds of one multiprocessor: about 5 microseconds, in which DRAM can bring a large tile for each of them.
constexpr int64_t kLeadWork = 1 << 24;

// Both for each thread. With less, ptxas keeps the loads together, or enough warps are resident.
constexpr int64_t kLeastBytes = 192, kLeastFloatOps = 768;

bool isKnownBefore(const Op& load, const Op& loop) {
  return hasElementRegion(load) && std::ranges::all_of(dependenciesOf(addressOperandsOf(load)), [&](const Op* op) {
           return (op->hasAll(Pure) && op->regions().empty()) || op->contains(load) || precedes(*op, loop);
         });
}

int64_t floatOpsOf(const Op& op) {
  const Type& type = op.type();
  const bool counts = op.hasAll(Pure | Elementwise) && type.isTile() && !type.isPointer && isFloat(type.dtype);
  return counts ? type.layout->registerCount() : 0;
}

}  // namespace

void planEpilogues(Function& function, Schedule& schedule) {
  if (schedule.plan.dots.empty() || !schedule.considers("announce-epilogues")) return;
  const LoopWorks loops(function);
  for (const LoopWork& each : loops.all()) {
    Op& loop = *each.op;
    if (!loop.is(Opcode::For) || loop.get(attr::down) != 0 || each.innerDots) continue;
    const int64_t work = each.multiplyAdds();
    if (work == 0 || constantTrips(loop).value_or(kLeadWork) < ceilDiv(kLeadWork, 4 * work)) continue;
    for (Op* op = loop.next(); op && !isLoop(*op); op = op->next()) {
      const bool isTile = op->is(Opcode::Load) && op->type().size() > 1 && isRemovable(*op);
      if (!isTile || !isKnownBefore(*op, loop)) continue;
      schedule.plan.prefetches.push_back({op, &loop, ceilDiv(kLeadWork, work)});
      schedule.note(*op, "prefetched to L2 under the last dots of the loop before it");
    }
  }
}

void planOpeningLoads(Function& function, Schedule& schedule) {
  if (!schedule.considers("announce-loads")) return;
  const OpeningLoads opening(function);
  int64_t floatOps = 0, bytes = 0;
  for (const Op* op : opening.ops) floatOps += floatOpsOf(*op);
  std::vector<Op*> loads = opening.independent;
  std::erase_if(loads, [](const Op* op) { return op->get(attr::width) * op->type().elementBytes() != kWidestBytes; });
  for (const Op* load : loads) bytes += load->type().layout->registerCount() * int64_t(load->type().elementBytes());
  if (floatOps < kLeastFloatOps || bytes < kLeastBytes) return;
  for (Op* load : loads) {
    schedule.plan.prefetches.push_back({load});
    schedule.note(*load, "prefetched to L2");
  }
}

}  // namespace tegula
