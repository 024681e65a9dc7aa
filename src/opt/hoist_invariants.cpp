// Moves each pure op that is the same in every iteration out of its loop. Pure ops never trap, so the loop need not
// run. What stands under an `if` stays there, since it may be rare and costly.
#include <algorithm>

#include "analysis/flow.h"
#include "opt/passes.h"

namespace tegula {
namespace {

bool isInvariant(const Op& op, const Op& loop) {
  const auto readsLoop = [&](const Op* reader) {
    return std::ranges::any_of(reader->operands(),
                               [&](const Value* operand) { return loop.defines(*operand) && !op.defines(*operand); });
  };
  return op.hasAll(Pure) && !readsLoop(&op) &&
         (op.regions().empty() || std::ranges::none_of(op.region().walk(), readsLoop));
}

void hoistIn(Block& block) {
  for (Op* op = block.first(); op; op = op->next()) {
    for (Block* region : op->regions()) {
      hoistIn(*region);
      if (!isLoop(*op)) continue;
      for (Op* inner : region->ops()) {
        if (isInvariant(*inner, *op)) inner->moveBefore(*op);
      }
    }
  }
}

}  // namespace

void hoistInvariants(Function& function) { hoistIn(function.body()); }

}  // namespace tegula
