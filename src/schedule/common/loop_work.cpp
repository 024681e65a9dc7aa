#include "schedule/common/loop_work.h"

#include "schedule/common/queries.h"

namespace tegula {

LoopWorks::LoopWorks(const Function& function) {
  for (Op* op : function.walk()) {
    if (isLoop(*op)) {
      places_[op] = loops_.size();
      loops_.push_back({op});
    }
    const bool multiplies = op->is(Opcode::Dot) || isDot(*op);
    const bool loads = op->hasAny(Reads) && (op->hasAll(Scheduled) || op->type().isTile());
    const Op* inner = multiplies || loads ? loopAround(*op) : nullptr;
    if (!inner) continue;
    if (multiplies) loops_[places_[inner]].dots.push_back(op);
    for (const Op* outer; (outer = loopAround(*inner)); inner = outer) {
      const Op*& first = multiplies ? loops_[places_[outer]].innerDots : loops_[places_[outer]].innerLoads;
      if (!first) first = inner;
    }
  }
}

const LoopWork& LoopWorks::around(const Op& op) const {
  const Op* loop = loopAround(op);
  return loop ? loops_[places_.at(loop)] : none_;
}

}  // namespace tegula
