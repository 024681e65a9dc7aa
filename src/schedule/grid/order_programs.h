// The two halves of `order-programs`.
#pragma once

#include "launch/plan.h"
#include "schedule/grid/program_lengths.h"

namespace tegula {

struct ProgramOrder {
  enum class Kind { AsGiven, LongestFirst, Persistent };
  Kind kind = Kind::AsGiven;
  int axes = 3;                // a guard holds the grid to 1 along the later ones, which saves divisions
  std::optional<Slope> slope;  // by which the programs are sorted or dealt

  // For remarks.
  const Op* uneven = nullptr;
  const Op* obstacle = nullptr;  // which may depend on the order
};

ProgramOrder chooseProgramOrder(const Function& function, int warps);

// Adds the guards that the order needs. Returns the ids of a program, if it takes long to work them out.
Values applyProgramOrder(Function& function, const ProgramOrder& order, LaunchPlan& plan);

}  // namespace tegula
