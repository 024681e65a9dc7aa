// How the work of a program depends on its place in the grid. This only steers the order of programs, which changes no
// result, so it may guess: it takes each factor that is not a constant to be positive.
#pragma once

#include <optional>

#include "ir/ir.h"

namespace tegula {

// A number that the launch knows: `value`, or else `constant`.
struct Size {
  Value* value = nullptr;
  int64_t constant = 0;

  bool operator==(const Size&) const = default;
};

// `program_id(axis) // divisor % modulus`, where either may be missing.
struct Coordinate {
  int axis = 0;
  std::optional<Size> divisor, modulus;

  bool operator==(const Coordinate&) const = default;
};

struct Slope {
  Coordinate along;
  bool rises = true;
  bool levelsOff = false;  // as the work of a sliding window does
};

struct ProgramLengths {
  const Op* uneven = nullptr;  // a loop, or a branch in one, that does more in some programs; null if there is none
  std::optional<Slope> slope;
  bool isPredictable = true;  // the slope is all that tells programs apart
};

ProgramLengths findProgramLengths(const Function& function);

}  // namespace tegula
