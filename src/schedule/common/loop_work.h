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
};

class LoopWorks {
 public:
  explicit LoopWorks(const Function& function);

  const std::vector<LoopWork>& all() const { return loops_; }  // outer ones first

  // Of the nearest loop around the op. Outside loops, that is no work at all.
  const LoopWork& around(const Op& op) const;

 private:
  std::vector<LoopWork> loops_;
  std::unordered_map<const Op*, size_t> places_;
  LoopWork none_;
};

}  // namespace tegula
