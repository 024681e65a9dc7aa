// What each loop does in a trip of its own, apart from the loops inside it.
#pragma once

#include <unordered_map>

#include "ir/ir.h"

namespace tegula {

struct LoopWork {
  Op* op = nullptr;
  std::vector<Op*> dots;
  const Op *innerDots = nullptr, *innerLoads = nullptr;  // the first inner loop that has dots, or that loads tiles

  // Whether its own trips are the work, so that its loads deserve many slots.
  bool isSteady() const { return op && !innerDots && (!dots.empty() || !innerLoads); }
  int64_t multiplyAdds() const;  // of its own dots
};

class LoopWorks {
 public:
  explicit LoopWorks(const Function& function) : LoopWorks(function.walk()) {}
  explicit LoopWorks(const std::vector<Op*>& ops);  // each loop among them, before all that it holds

  const std::vector<LoopWork>& all() const { return loops_; }  // outer ones first

  // Of the nearest loop around the op. Outside loops, that is no work at all.
  const LoopWork& around(const Op& op) const;

 private:
  std::vector<LoopWork> loops_;
  std::unordered_map<const Op*, size_t> places_;
  LoopWork none_;
};

// Of a single loop. An op that is no loop has no work.
LoopWork workOf(const Op& loop);

inline bool hasInnerDots(const Op& loop) { return workOf(loop).innerDots != nullptr; }

inline bool streamsToDots(const Op& loop) {
  const LoopWork work = workOf(loop);
  return work.isSteady() && !work.dots.empty();
}

}  // namespace tegula
