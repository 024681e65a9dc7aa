// Tells by scalar arithmetic that all elements of a mask are true, or that all are false.
//
// Each integer tile is followed by its two ends: scalars between which its elements lie, if one counts up from the
// first and wraps as the type does. Sums and products keep that true however they overflow. Where the order matters, as
// in a comparison, the test also asks that the ends are in order, which means that no element has wrapped.
#pragma once

#include <unordered_map>

#include "analysis/range.h"
#include "ir/builder.h"

namespace tegula {

class UniformMasks {
 public:
  explicit UniformMasks(const Function& function) : ranges_(function) {}

  // Whether there is a test that all elements are `wanted`, and it is not known to fail in every trip.
  bool canTest(Value* mask, bool wanted, int depth = 0);

  // A scalar that is true only if they are. Needs `canTest`.
  Value* test(Builder& builder, Value* mask, bool wanted);

 private:
  struct Ends {
    Value *first, *last;
    Value* areRight = nullptr;  // null if they always are
  };
  using Known = std::unordered_map<const Value*, Ends>;

  std::optional<int64_t> spreadOf(const Value* tile, int depth);
  std::optional<int64_t> deriveSpread(const Op& op, int depth);
  Ends endsOf(Builder& builder, const Value* tile, Known& known);
  Ends orderedEndsOf(Builder& builder, const Value* tile, Known& known);
  Ends deriveEnds(Builder& builder, const Op& op, Known& known);

  Ranges ranges_;
  std::unordered_map<const Value*, std::optional<int64_t>> spreads_;  // at most, from the first end to the last
  int visits_ = 0;
};

}  // namespace tegula
