// The two halves of `skip-masks`.
#pragma once

#include "ir/ir.h"

namespace tegula {

struct SkippedMask {
  Op* select;
  bool usual;    // what all elements of its mask are in the trips that skip it
  Op* branched;  // the select itself, or its one user where it usually gives a constant
};

std::vector<SkippedMask> chooseSkippedMasks(const Function& function, int warps);
void branchAroundMasks(Function& function, const std::vector<SkippedMask>& masks);

}  // namespace tegula
