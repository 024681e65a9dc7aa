// Scales the maximum of a tile, not each of its elements.
//
//   max(x * scale, axis)   =>   max(x, axis) * scale
//   select(m, x * scale, -inf)   =>   select(m, x, -inf) * scale,   and likewise for the FMA that fuse-floats has
//   masked
//
// Rounding keeps order, so this changes no bit if the scale is positive and finite, which the launcher checks. In a
// softmax, where `x * scale - top` is already an FMA, it saves the other multiplication of each element.
#pragma once

#include "ir/ir.h"
#include "launch/plan.h"

namespace tegula {

// Also for minima. Takes optimized tile IR, with the plan's parameters.
void guardScales(Function& function, LaunchPlan& plan);

}  // namespace tegula
