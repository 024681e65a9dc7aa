// Turns loads and stores of pointer tiles into windows: boxes of a tensor map that the launcher can encode.
#pragma once

#include "ir/ir.h"
#include "launch/plan.h"

namespace tegula {

// Works on optimized tile IR that is not yet scheduled. The caller may edit the function between calls.
class WindowFinder {
 public:
  WindowFinder(Function& function, LaunchPlan& plan) : function_(function), plan_(plan) {}

  // Why this load or store of a tile cannot be a window, in words for users; empty if it can. Changes nothing.
  std::string obstacle(const Op& access);

  // Replaces an access that has no obstacle by a load_window or store_window, with its coordinates computed just before
  // it. Adds its guards and a new map to the plan. The map's `box` and `swizzleBytes` are left to the caller.
  Op& convert(Op& access);

 private:
  Function& function_;
  LaunchPlan& plan_;
};

}  // namespace tegula
