// Which accesses may leave their place in a program's order: loads that a producer runs early, and stores that drain.
#pragma once

#include <functional>

#include "analysis/effects.h"
#include "analysis/range.h"
#include "schedule/passes.h"

namespace tegula {

// Whether a dot reads the tile as it is, or transposed.
bool feedsDot(const Value* tile);

// Whether the load has always arrived when `write` starts, and never runs again after it.
bool feeds(const Op& load, const Op& write);

bool isInDotLoop(const Op& op);

// Whether the warps will be specialized, as far as that is decided.
bool hasProducer(const Function& function);

class RunAhead {
 public:
  // One warp computes the scalars that TMA needs. A warpgroup can also compute tiles of addresses.
  enum class Producer { Warp, Warpgroup };

  RunAhead(const Function& function, const Schedule& schedule);

  // Whether the load is in a loop whose dots are worth a producer, with its buffers and registers.
  bool pays(const Op& load) const;

  // Why a producer cannot run this load, in words for users; empty if it can.
  std::string obstacle(const Op& load, Producer producer) const;

  bool canRun(const Op& op, Producer producer) const;

  // Whether an access of the kinds `by`, or a barrier, would be out of order with it.
  bool isOvertaken(const Op& access, unsigned by, const std::function<bool(const Op&)>& isInOrder = {}) const;

 private:
  bool readsBack(const Op& write, const Op& read, bool runsAhead) const;

  const Schedule& schedule_;
  std::vector<Op*> effects_, writes_;  // both also hold the ops that order memory
  const PointerRoots roots_;
  const Ranges ranges_;
};

}  // namespace tegula
