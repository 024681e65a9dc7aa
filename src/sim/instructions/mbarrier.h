// What asynchronous copies need of mbarriers.
#pragma once

#include "sim/machine.h"

namespace tegula::sim {

// Fails unless an initialized mbarrier lies there.
MBarrier& mbarrierAt(Warp& warp, int lane, Space space, uint64_t address);

// Changes the pending arrivals and bytes, and ends the phase once both are zero. False for an arrival too many.
bool signal(Device& device, MBarrier& barrier, int64_t arrivals, int64_t expectedBytes);

}  // namespace tegula::sim
