// Where a quiet atomic needs a fence, so that its release covers all that its program did before.
//
// In the PTX memory model, a fence makes each later relaxed atomic of its thread a release of what came before the
// fence, and a barrier before that brings in the other threads. So one fence before a loop serves all its trips, if
// the loop makes no access that needs another, and an atomic with no such access before it needs none.
#pragma once

#include "schedule/order/global_order.h"

namespace tegula {

struct Release {
  Op* atomic;       // which can then be relaxed
  Op* fenceBefore;  // or null
};

// Of the ops that `role` runs. It leaves out the atomics that had best release by themselves.
std::vector<Release> chooseReleases(const Block& role, const GlobalOrder& order);

void placeRelease(const Release& release);

}  // namespace tegula
