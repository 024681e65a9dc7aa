// Which accesses may leave their place in a program's order: loads that a producer runs early, and stores that drain.
#pragma once

#include "analysis/tile_forms.h"
#include "schedule/guards/overlaps.h"
#include "schedule/order/gates.h"
#include "schedule/passes.h"

namespace tegula {

inline constexpr const char* kOrderAdvice =
    "write through another argument than the one that is read, and keep barriers out of the kernel";

class RunAhead {
 public:
  using Producer = tegula::Producer;

  RunAhead(const Function& function, Schedule& schedule);

  // Why a producer cannot run this load, if it cannot.
  std::optional<Obstacle> obstacle(const Op& load, Producer producer) const;

  // Whether a producer would run this load only between gates.
  bool needsGates(const Op& load) const;

  // Whether a store may still be on its way while the program goes on. `others` are those that will be too, which
  // insert-barriers keeps in order with it.
  bool mayDrain(const Op& store, const std::vector<Op*>& others) const;

  // These ask for the guards that such a load and such a store need, and plan the load's gates.
  void guardLoad(const Op& load);
  void guardStore(const Op& store, const std::vector<Op*>& others);

 private:
  // What keeps a producer's load, and those that it needs, from being seen out of order.
  struct Protection {
    std::vector<std::pair<const Op*, const Op*>> apart;
    std::vector<Crossing> gated;
  };

  std::optional<Protection> protectionOf(const Op& load) const;
  bool mayPassOrWait(const Op& store, const Op& other) const;
  std::vector<const Op*> passedBy(const Op& store, const std::vector<Op*>& others) const;

  Schedule& schedule_;
  Overlaps& overlaps_;
  std::vector<Op*> effects_, writes_;  // both also hold the ops that order memory
  Gates gates_;
};

}  // namespace tegula
