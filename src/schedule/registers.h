// How many registers a thread needs, as far as the schedule can tell.
#pragma once

#include "ir/ir.h"

namespace tegula {

inline constexpr int kRegistersBesideTiles = 48;

int registersOf(const Value* tile);

// The most that the block's tiles of data take at once, and the usual rest.
int registersNeeded(const Block& body);

}  // namespace tegula
