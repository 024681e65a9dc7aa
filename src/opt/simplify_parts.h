// The kinds of rewrite that `simplify` tries. Each puts its new ops right before `op`.
#pragma once

#include "ir/builder.h"

namespace tegula {

// These return what replaces the op's results, or nothing.
Value* simplifyElementwise(Op& op);
Values simplifyShape(Op& op);
Value* simplifySlice(Op& op);

// Returns whether it changed or erased the op.
bool simplifyControl(Op& op);

}  // namespace tegula
