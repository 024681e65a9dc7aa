#pragma once

#include <algorithm>

#include "schedule/common/queries.h"
#include "schedule/order/early_loads.h"
#include "schedule/passes.h"

namespace tegula {

// One for each loop that has loads with this transport.
inline std::vector<TripSlice> plannedSlices(const Plan& plan, Transport transport) {
  std::vector<TripSlice> slices;
  for (const AccessPlan& access : plan.accesses) {
    if (access.transport != transport || !access.op->block()) continue;
    Op& loop = *loopAround(*access.op);
    if (slices.empty() || &slices.back().loop() != &loop)
      slices.emplace_back(loop, transport == Transport::Copy ? kCopyOperands : kLoadOperands);
    slices.back().add(*access.op);
  }
  return slices;
}

}  // namespace tegula
