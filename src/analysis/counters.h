// Finds the counter of a `while`: a carried integer that each trip moves by one step, and that must stay within a
// bound.
#pragma once

#include "analysis/flow.h"

namespace tegula {

// The scalars that must all be true for the body to run.
Values testsOf(const Op& loop);

struct Counter {
  size_t index;  // among the carried values
  Value* stop;   // from before the loop
  int64_t step;  // towards it
  bool includesStop;
};

// A signed one of 32 or 64 bits, with a constant step. The loop may have other tests too.
std::optional<Counter> counterOf(const Op& loop);

// The same, for a test of the form `counter < stop`. The analyses take this one as they take the index of a `for`, but
// a step that overflows does not end the loop.
std::optional<Counter> risingCounterOf(const Op& loop);

}  // namespace tegula
