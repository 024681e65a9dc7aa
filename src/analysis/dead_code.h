// Removes what nothing observable depends on.
#pragma once

#include "ir/ir.h"

namespace tegula {

// Drops ops, the results of ifs, and the values that loops carry, even those that only feed each other. Works on
// scheduled IR too.
void removeDeadCode(Function& function);

}  // namespace tegula
