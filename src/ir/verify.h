// Checks the rules of ir/ops.def.
#pragma once

#include "ir/ir.h"

namespace tegula {

// Throws a UserError at the first op that breaks one.
void verify(const Function& function);

// Likewise, at the first that has no place in a `.tile`.
void requireUnscheduled(const Function& function);

// Parses and checks a user's tile IR. Its errors point into the text, and the result has the places that the text
// gives.
std::unique_ptr<Function> readTileIr(std::string_view text, const std::string& fileName);

}  // namespace tegula
