// Lets two warpgroups alternate at the tensor cores, so that each does its arithmetic under the other's dots.
//
//   for:                         take_turn
//     %s = dot_async ...         for:
//     %p = softmax %s      =>      %s = dot_async ...; pass_turn
//     dot_async %p, ...            %p = softmax %s
//                                  take_turn; dot_async %p, ...
//                                pass_turn
//
// A barrier in the loop would wait for the group that is waiting for its turn, so this runs once those are known.
#include <algorithm>

#include "schedule/passes.h"
#include "schedule/queries.h"

namespace tegula {
namespace {

bool synchronizes(const Op* op) { return op->is(Opcode::Barrier) || op->hasAttr("scratch"); }

bool alternate(Op& loop) {
  std::vector<Op*> dots = loop.region().walk();
  if (std::ranges::any_of(dots, synchronizes)) return false;
  std::erase_if(dots, [](const Op* op) { return !op->is(Opcode::DotAsync); });
  if (dots.size() != 2 || dots[0]->parent() != &loop || dots[1]->parent() != &loop) return false;
  if (!dots[1]->operand(0)->type.isTile() || std::ranges::count(dependenciesOf({dots[1]->operand(0)}), dots[0]) == 0)
    return false;

  Builder::before(loop).op(Opcode::TakeTurn, {});
  Builder::after(*dots[0]).op(Opcode::PassTurn, {});
  Builder::before(*dots[1]).op(Opcode::TakeTurn, {});
  Builder::after(loop.next()->is(Opcode::DotWait) ? *loop.next() : loop).op(Opcode::PassTurn, {});
  return true;
}

}  // namespace

void takeTurns(Function& function, Schedule& schedule) {
  const Op* roles = rolesOf(function);
  if (!roles || schedule.numWarps != 2 * kWarpsPerGroup) return;
  Block& consumer = roles->region(0);
  bool alternates = false;
  for (Op* loop : consumer.walk()) {
    if (!isInnermostFor(*loop) || !alternate(*loop)) continue;
    schedule.note(*loop, "two warpgroups take turns at the tensor cores");
    alternates = true;
  }
  if (!alternates) return;
  Builder::atStart(consumer, function.loc).op(Opcode::PassTurn, {}, {}, {{"group", 1}});
  Builder::before(consumer.yield()).op(Opcode::TakeTurn, {}, {}, {{"group", 0}});
}

}  // namespace tegula
