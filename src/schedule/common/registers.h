// How many registers a thread needs, as far as the schedule can tell.
#pragma once

#include <span>

#include "ir/ir.h"
#include "target/occupancy.h"

namespace tegula {

inline constexpr int kRegistersBesideTiles = 48;

int registersOf(const Value* tile);

// The most that the block's tiles of data take at once, and the usual rest.
int registersNeeded(const Block& body);
// The same if its ops, but for the yield, were in this order.
int registersNeeded(const Block& body, std::span<Op* const> order);

// ptxas holds each single wgmma to the registers at launch, whatever the warps claim later.
inline int registersForDot(int64_t columns) { return int(columns / 2 + 32); }

}  // namespace tegula
