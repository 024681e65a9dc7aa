// Checks the rules of ir/ops.def.
#pragma once

#include "ir/ir.h"

namespace tegula {

// Throws a UserError at the first op that breaks one.
void verify(const Function& function);

// Likewise, at the first that has no place in a `.tile`.
void requireUnscheduled(const Function& function);

}  // namespace tegula
