// How the work of a program depends on its place in the grid. This only steers the order of programs, which changes no
// result, so it may guess: it takes each factor that is not a constant to be positive.
#pragma once

#include <optional>

#include "schedule/plan/grid_plan.h"

namespace tegula {

struct ProgramLengths {
  const Op* uneven = nullptr;  // a loop, or a branch in one, that does more in some programs; null if there is none
  std::optional<Slope> slope;
  bool isPredictable = true;  // the slope is all that tells programs apart
};

ProgramLengths findProgramLengths(const Function& function);

}  // namespace tegula
