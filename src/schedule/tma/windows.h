// Turns loads and stores of pointer tiles into windows: boxes of a tensor map that the launcher encodes or, where it
// cannot know the base, a stride or an extent, that the kernel builds.
//
// Where indices come from arguments, program ids and loops, all that a window rests on is proved or guarded. Where they
// also come from a scalar whose range no launch can tell, such as one that is loaded or that a `while` carries, the
// window is {checked}: an operand says that no index overflows. Where one does, the tile moves element by element.
#pragma once

#include "analysis/alignment.h"
#include "analysis/range.h"
#include "analysis/tile_forms.h"
#include "ir/ir.h"
#include "launch/plan.h"
#include "schedule/tma/window_shape.h"

namespace tegula {

// Works on optimized tile IR that is not yet scheduled. The caller may edit the function between calls.
class WindowFinder {
 public:
  WindowFinder(Function& function, LaunchPlan& plan);

  // Why this load, store or atomic of a tile cannot be a window, if it cannot. Changes nothing.
  // A load whose indices wrap with `%` gets weaker guards while the stores of its results are not yet converted.
  std::optional<Obstacle> obstacle(const Op& access) const;

  // Whether the kernel would have to build the map of this access.
  bool buildsMap(const Op& access) const { return makerOf(access) == MapMaker::Kernel; }

  // Replaces an access that has no obstacle by a load_window or store_window, with its coordinates computed just before
  // it. Adds its guards and a new map to the plan. The map's `box` and `swizzleBytes` are left to the caller.
  // A map that the kernel builds stays in the plan only until describe-maps.
  Op& convert(Op& access);

 private:
  MapMaker makerOf(const Op& access) const;
  std::optional<Obstacle> obstacle(const Op& access, MapMaker maker) const;

  LaunchPlan& plan_;
  const Ranges ranges_;
  const Alignment alignment_;
  const bool mayBuild_, hasLargeDot_;
};

}  // namespace tegula
