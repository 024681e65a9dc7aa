// The least and the greatest value that each integer can take.
#pragma once

#include "ir/ir.h"

namespace tegula {

__extension__ using WideInt = __int128;

// Both ends count, and are read by the type's signedness. For a tile it covers all elements.
struct Interval {
  WideInt low = 0, high = 0;

  static Interval ofType(const Type& type);  // of the bits, read as unsigned, for what is no integer

  bool operator==(const Interval&) const = default;
  bool isSingle() const { return low == high; }
  bool isNonNegative() const { return low >= 0; }
};

// Proved, given that the user's assumptions hold and that nothing is divided by zero. A value that is newer than this
// analysis may be anything.
class Ranges {
 public:
  explicit Ranges(const Function& function);

  Interval of(const Value* value) const;

  // Also knows the assumptions and the branches' conditions that hold where `op`, which has a result, stands.
  Interval ofOperand(const Op& op, size_t i) const;

 private:
  struct Change {  // where an assumption begins or ends
    int position;
    Interval interval;
  };
  struct Entry {
    Interval interval;
    int position = -1;            // of its definition, in the order of the text; negative where there are no facts
    std::vector<Change> changes;  // by position
  };
  using Narrowed = std::vector<std::pair<const Value*, Interval>>;  // each with the interval that it had before

  void visit(const Block& block);
  void visitRegions(const Op& op);
  void assume(const Value* condition, bool holds, Narrowed& narrowed);
  void define(const Value* value, Interval interval);
  Interval at(const Value* value, int position) const;
  Interval compute(const Op& op) const;

  std::vector<Entry> entries_;  // by value id
  int position_ = 0;
};

}  // namespace tegula
