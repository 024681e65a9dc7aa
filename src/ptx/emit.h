// Prints scheduled IR as PTX.
#pragma once

#include <string>

#include "launch/plan.h"
#include "target/target.h"

namespace tegula {

class Function;

// `maxRegisters` is for each thread, or 0 to leave that to the assembler.
std::string emitPtx(const Function& function, const Target& target, const LaunchPlan& plan, int maxRegisters);

// A function's name as PTX allows it.
std::string entryName(const Function& function);

}  // namespace tegula
