// Patterns seen along the axes of a tile: runs, rearrangements and the user's hints.
#pragma once

#include "analysis/pattern.h"
#include "ir/ir.h"

namespace tegula {

Pattern unknownPattern(const Type& type, uint32_t flatBits = 0);

// The low bits of one axis within the index: as many as leave no partial run at its end.
struct AxisBits {
  AxisBits(const Type& type, int axis);

  // How many of them, from the lowest, are at least this certain to step by `unit`, 2 `unit`, 4 `unit`, ...
  int run(const Pattern& pattern, int64_t unit, Step::Certainty certainty = Step::Proved) const;

  int first = 0, count = 0;
};

// The step between neighbours that are contiguous: 1, or the size of what a pointer points to.
int64_t unitOf(const Type& type);

// Of a splat, broadcast, reshape or permute.
Pattern rearrange(const Op& op, const Pattern& operand);

// The hints are a chain, of which each takes the next as its operand; `operand` belongs to the last one's.
Pattern applyHints(std::span<const Op* const> hints, Pattern operand);

}  // namespace tegula
