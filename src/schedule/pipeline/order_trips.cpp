// Puts a trip's ops in the plan's order, and marks the turns of two warpgroups at the tensor cores.
//
//   for:                         take_turn
//     %s = dot_async ...         for:
//     %p = softmax %s      =>      %s = dot_async ...; pass_turn
//     dot_async %p, ...            %p = softmax %s
//                                  take_turn; dot_async %p, ...
//                                pass_turn
#include "schedule/common/queries.h"
#include "schedule/passes.h"

namespace tegula {

void orderTrips(Function&, Schedule& schedule) {
  for (const LoopPlan& loop : schedule.plan.loops) {
    for (Op* op : loop.order) op->moveBefore(op->block()->yield());
  }
}

void markTurns(Function& function, Schedule& schedule) {
  bool alternates = false;
  for (const LoopPlan& loop : schedule.plan.loops) {
    for (const Turn& turn : loop.turns) {
      Builder::before(*turn.first).op(Opcode::TakeTurn, {});
      Builder::after(*turn.last).op(Opcode::PassTurn, {});
      alternates = true;
      if (!turn.spansTrips()) continue;
      if (!loop.inheritsTurn) Builder::before(*loop.op).op(Opcode::TakeTurn, {});
      if (!loop.keepsTurn) Builder::after(*loop.op).op(Opcode::PassTurn, {});
    }
  }
  if (!alternates) return;
  Block& consumer = rolesOf(function)->region(0);
  Builder::atStart(consumer, function.loc).op(Opcode::PassTurn, {}, {}, {{attr::group, 1}});
  Builder::before(consumer.yield()).op(Opcode::TakeTurn, {}, {}, {{attr::group, 0}});
}

}  // namespace tegula
