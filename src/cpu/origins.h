// Where a pointer comes from.
#pragma once

#include "ir/ir.h"

namespace tegula::cpu {

// The indices of the parameters that a pointer may derive from. Empty if it may have been made from an integer.
std::vector<int> originsOf(const Value* pointer);

}  // namespace tegula::cpu
