#include "schedule/common/loop_work.h"

#include "schedule/common/queries.h"

namespace tegula {

int64_t LoopWork::multiplyAdds() const {
  int64_t count = 0;
  for (const Op* dot : dots) count += dot->type().size() * dot->operand(arg::a)->type.shape.back();
  return count;
}

LoopWorks::LoopWorks(const std::vector<Op*>& ops) {
  for (Op* op : ops) {
    if (isLoop(*op)) {
      places_[op] = loops_.size();
      loops_.push_back({op});
    }
    const bool multiplies = op->is(Opcode::Dot) || isDot(*op);
    const bool loads = op->hasAny(Reads) && (op->hasAll(Scheduled) || op->type().isTile());
    const Op* inner = multiplies || loads ? loopAround(*op) : nullptr;
    if (!inner) continue;
    if (multiplies) loops_[places_[inner]].dots.push_back(op);
    for (const Op* outer = loopAround(*inner); places_.contains(outer); inner = outer, outer = loopAround(*inner)) {
      const Op*& first = multiplies ? loops_[places_[outer]].innerDots : loops_[places_[outer]].innerLoads;
      if (!first) first = inner;
    }
  }
}

const LoopWork& LoopWorks::around(const Op& op) const {
  const Op* loop = loopAround(op);
  return loop ? loops_[places_.at(loop)] : none_;
}

LoopWork workOf(const Op& loop) {
  return isLoop(loop) ? LoopWorks(withNested(const_cast<Op&>(loop))).all().front() : LoopWork{};
}

}  // namespace tegula
