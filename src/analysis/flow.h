// How values pass through ifs and loops.
#pragma once

#include "ir/ir.h"

namespace tegula {

inline bool isLoop(const Op& op) { return op.is(Opcode::For) || op.is(Opcode::While); }

// How often a `for` runs, if its bounds are constants.
std::optional<int64_t> constantTrips(const Op& loop);

// One value that a loop carries, by the index of its result.
struct Carried {
  Op& loop;
  size_t index;

  Block& body() const { return *loop.regions().back(); }
  size_t operandIndex() const { return index + (loop.is(Opcode::For) ? 3 : 0); }
  size_t argumentIndex() const { return index + (loop.is(Opcode::For) ? 1 : 0); }

  Value* initial() const { return loop.operand(operandIndex()); }
  Value* current() const { return body().argument(argumentIndex()); }
  Value* next() const { return body().yield().operand(index); }
  Value* result() const { return loop.result(index); }

  // Its names inside the loop, one for each region.
  Values arguments() const;

  // The result and the arguments must be unused, but for the yield of this very value.
  void remove() const;
};

// Adds a last carried value, which stays as it is until the caller yields another.
Carried addCarried(Op& loop, Value* initial);

// The two values that a result of an if, or a carried value, takes its value from. Empty for any other value.
Values sourcesOf(const Value& value);

}  // namespace tegula
