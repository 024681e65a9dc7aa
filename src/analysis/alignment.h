// Which runs of a tile's elements rise by one, which are equal, and what they are multiples of.
#pragma once

#include "analysis/pattern.h"
#include "ir/ir.h"

namespace tegula {

// Each figure is a power of two, and speaks of the aligned runs of that many elements along one axis.
struct AxisFacts {
  int64_t contiguous = 1;  // within a run, each element is one more than the last (one element more, for pointers)
  int64_t constant = 1;    // within a run, all are equal
  int64_t multipleOf = 1;  // divides the first element of each contiguous run (in bytes, for pointers)

  // Like `contiguous` and at least as long, but not proved: a run may break where an offset of unknown alignment wraps,
  // a remainder starts over or an index is clamped. This tells which axis to coalesce, and nothing may rest on it.
  int64_t mostlyContiguous = 1;

  bool operator==(const AxisFacts&) const = default;
};

// Proved facts about every value that the function has when this is made. Later values have none. The user's hints and
// assumptions are believed, and the facts do not cover what a division by zero gives.
class Alignment {
 public:
  explicit Alignment(const Function& function);

  // A scalar has the one axis 0.
  AxisFacts along(const Value* value, int axis) const;

  // How many neighbours along `axis`, of at most 16 bytes in all, one aligned access can serve. `mask` may be null.
  int accessWidth(const Value* pointers, const Value* mask, int axis) const;

 private:
  std::vector<Pattern> patterns_;  // by value id
};

}  // namespace tegula
