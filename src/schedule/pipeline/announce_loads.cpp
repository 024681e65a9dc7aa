// Asks L2 at once for all that a long elementwise program will load.
//
//   %a = load %p                prefetch %p
//   %b = load %q         =>     prefetch %q
//   (much arithmetic)           %a = load %p ...
//
// To save registers, ptxas sinks each load of such a program to just before its use. A thread then waits for DRAM
// several times in a row, with few other warps to fill the gaps. A prefetch takes no register, so it stays put.
#include <algorithm>

#include "schedule/common/global_access.h"
#include "schedule/common/opening_loads.h"
#include "schedule/common/queries.h"
#include "schedule/passes.h"

namespace tegula {

void announceLoads(Function& function, Schedule& schedule) {
  std::vector<PrefetchPlan> prefetches = schedule.plan.prefetches;
  std::erase_if(prefetches, [](const PrefetchPlan& each) { return each.loop != nullptr; });
  if (prefetches.empty()) return;

  const OpeningLoads opening(function);
  Op& first = *opening.ops[0];
  for (Op* op : opening.ops) {
    if (!opening.late.contains(op)) op->moveBefore(first);
  }
  for (const PrefetchPlan& each : prefetches) {
    const Op& load = *each.load;
    const Attrs attrs{{attr::axis, load.get(attr::axis)}, {attr::width, load.get(attr::width)}};
    Builder::before(first).op(Opcode::Prefetch, addressOperandsOf(load), {}, attrs).loc = load.loc;
  }
}

}  // namespace tegula
