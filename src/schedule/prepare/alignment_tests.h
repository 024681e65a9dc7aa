// Finds where a kernel would gain from knowing that numbers from a table are aligned, and can test that once.
#pragma once

#include "ir/ir.h"

namespace tegula {

// That a loaded integer or pointer is a multiple of `divisor`, or with kIsOne, that it is the stride 1.
struct LoadedFact {
  static constexpr int64_t kIsOne = 0;

  Value* scalar;
  int64_t divisor;

  bool operator==(const LoadedFact&) const = default;
};

// A stretch of one block, with accesses that are wider where all the facts hold.
struct AlignmentTest {
  Op *first, *last;
  std::vector<LoadedFact> facts;
};

// In program order. No stretch overlaps or holds another.
std::vector<AlignmentTest> findAlignmentTests(const Function& function);

}  // namespace tegula
