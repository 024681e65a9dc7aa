// Estimates how long a loop's trip takes with its ops in a given order, in clocks. Its tiles must have layouts.
#pragma once

#include <span>

#include "schedule/plan/plan.h"
#include "target/target.h"

namespace tegula {

class TripTime {
 public:
  // `order` has the ops of one block, without the yield.
  TripTime(std::span<Op* const> order, int warps, const Target& target);

  // The runs of dots that no arithmetic on their results interrupts. Empty if the loop is one endless run.
  const std::vector<Turn>& turns() const { return turns_; }

  // Whether most of the time goes on dots so narrow that one group cannot keep the tensor cores busy. Each of a dot's
  // instructions waits for the sum of the one before.
  bool needsOtherGroup() const;

  // From one trip to the next, where so many blocks share the multiprocessor.
  int64_t period(int blocks) const;

 private:
  int64_t clocksOf(const Op& op) const;
  int64_t alone() const;  // for a warpgroup that has the multiprocessor to itself
  void findTurns();

  const std::span<Op* const> order_;
  const int groups_;
  const Target& target_;
  std::vector<Turn> turns_;
};

}  // namespace tegula
