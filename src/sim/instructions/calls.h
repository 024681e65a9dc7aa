// The steps into which the parser expands a call. Nothing may recurse, so each function has one fixed frame.
#pragma once

#include <span>
#include <string_view>

#include "sim/program.h"

namespace tegula::sim {

// Where a parameter or result lives: in a register, or else in local memory.
struct Slot {
  Reg reg = kSink;
  int64_t offset = 0, bytes = 0;
};

Action copySlot(Slot from, Slot to);

// `link` holds where the function returns to.
Action enterFunction(Reg link);
Action leaveFunction(Reg link);

// The body of a function that the GPU's driver provides; null where there is none of this name and signature.
Action builtinFunction(std::string_view name, std::span<const Slot> parameters, std::span<const Slot> results);

}  // namespace tegula::sim
