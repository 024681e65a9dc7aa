// The stretch of a program from its first load of a tile on, as far as it only loads and computes.
#pragma once

#include <unordered_set>

#include "ir/ir.h"

namespace tegula {

struct OpeningLoads {
  explicit OpeningLoads(const Function& function);

  std::vector<Op*> ops;
  std::vector<Op*> independent;        // the loads whose addresses wait for no other
  std::unordered_set<const Op*> late;  // all the loads, and what waits for them
};

}  // namespace tegula
