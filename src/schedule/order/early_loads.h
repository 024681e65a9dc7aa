// Which of a loop's loads may run some trips early, and what has to run with them.
#pragma once

#include <functional>
#include <unordered_set>

#include "ir/builder.h"
#include "schedule/guards/overlaps.h"
#include "schedule/passes.h"

namespace tegula {

inline constexpr size_t kCopyOperands = 2, kLoadOperands = 3;  // a copy fills with zero, so it needs no `other`

// All of a loop that some of its loads need in order to run: their operands, the branches that they are under, and the
// test of whether a trip happens. The state of a trip is the index of a `for`, then the carried values among those,
// and last, where the index could wrap, whether it has not.
class TripSlice {
 public:
  // Of each load, only the first `operands` count.
  TripSlice(Op& loop, size_t operands);

  // Takes the load in, unless it needs an op that `canRunEarly` refuses. Returns that op, or else null.
  const Op* add(Op& load, const std::function<bool(const Op&)>& canRunEarly = nullptr);

  Op& loop() const { return loop_; }
  const std::vector<Op*>& loads() const { return loads_; }
  bool needs(const Op& op) const { return ops_.contains(&op); }
  std::vector<Op*> ops() const;  // in their order

  // Whether it could also run for a trip that does not happen, and outside its branches.
  bool isHarmless() const;

  Values firstState(Builder& builder) const;
  Values currentState() const;  // only to go on from, since this trip happens

  // Whether the trip with this state happens, given that the one before it did.
  Value* happens(Builder& builder, const Values& state) const;

  // Copies the slice for the trip with this state, and calls `visit` at the place of each load.
  using Visitor = std::function<void(Op& load, Builder& place, const ValueMap& values)>;
  ValueMap clone(Builder& builder, const Values& state, const Visitor& visit = nullptr) const;

  // The same for a harmless slice, without its branches.
  ValueMap cloneFlat(Builder& builder, const Values& state) const;

  // The state of the trip after the one that `values` are of.
  Values nextState(Builder& builder, const ValueMap& values) const;

  // For a `for` whose slice also runs past its end: once a trip does not happen, no later one does.
  void stopUnless(Value* happens, Builder& builder, const Values& state, Values& next) const;

 private:
  const Op* extend(Values pending, const std::function<bool(const Op&)>& canRunEarly);
  ValueMap valuesFor(const Block& region, const Values& state) const;
  void cloneOps(const Block& block, Builder& builder, ValueMap& values, const Visitor& visit) const;

  Op& loop_;
  const size_t operands_;
  std::vector<Op*> loads_;
  std::unordered_set<const Op*> ops_, holders_;  // the second are the loads, and the branches around them
  std::unordered_set<const Value*> values_;
  std::vector<size_t> carried_;
};

// The writes of a loop, and the ops that order memory there, which an early load would pass.
class LoopWrites {
 public:
  LoopWrites(Op& loop, Schedule& schedule);

  // The op that the load cannot pass, or null.
  const Op* obstacleTo(const Op& load) const;

  // Whether the op may be in a slice.
  bool allowsEarly(const Op& op) const;

  // Asks for the guards under which the slice's loads, and those that it needs, may pass the writes.
  void guard(const TripSlice& slice);

 private:
  const Plan& plan_;
  Overlaps& overlaps_;
  std::vector<const Op*> fences_;
  std::vector<const Op*> writes_;  // one for each set of arguments
};

}  // namespace tegula
