// Prepares the regions of reductions, scans and maps to run on many elements at once.
#pragma once

#include "ir/ir.h"

namespace tegula::cpu {

// Makes each scalar in such a region a tile of lanes, and each `if` a choice between both its arms:
//
//   %c = lt %a, %limit                     %limits = splat %limit      (before the region)
//   %r = if %c { yield %a }         =>     %c = lt %a, %limits
//        else { yield %b }                 %r = select %c, %a, %b
//
// A region that holds a loop stays as it is, and runs on one element at a time. The result is no longer valid IR.
void vectorizeRegions(Function& function);

}  // namespace tegula::cpu
