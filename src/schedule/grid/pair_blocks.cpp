// Lets two neighbouring blocks of a persistent kernel fetch once the tiles that both need.
//
//   for p in programs:                for p in programs:
//     %n = column(p)                    %n = column(p); %same = %n == column(p ^ 1)
//     for k:                    =>      for k:
//       copy_in at(%n, k)                 if %same: copy_in at(%n, k) {multicast}
//                                         else:     copy_in at(%n, k)
//
// Which programs share a tile is up to the kernel's own order of them, so the producers find out as they go. Both
// write to the same slot in the same step, so the consumers of either block release it to both. A last program without
// a neighbour is its own.
#include "analysis/dead_code.h"
#include "schedule/common/queries.h"
#include "schedule/grid/neighbours.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

// The neighbour of a role's program.
class Neighbour {
 public:
  explicit Neighbour(const Block& role) : programs_(role), loop_(&programs_.loop()) {
    Builder b = Builder::atStart(loop_->region(), loop_->loc);
    own_ = loop_->region().argument(0);
    Value* one = b.integer(own_->type.dtype, 1);
    other_ =
        b.binary(Opcode::Min, b.binary(Opcode::Xor, own_, one), b.binary(Opcode::Sub, loop_->operand(arg::stop), one));
    peer_ = b.binary(Opcode::And, other_, one);
    hasNeighbour_ = b.binary(Opcode::Ne, other_, own_);
  }

  Value* peer() const { return peer_; }

  // Whether it has the same operands for the copy each time.
  Value* hasSameTile(Op& copy) const {
    const auto [holder, inputs, slice] = programs_.recipeOf(copy);
    Builder b = Builder::before(*holder);
    ValueMap ofOther;
    ofOther.set(own_, other_);
    for (const Op* each : slice) b.clone(*each, ofOther);
    Value* same = hasNeighbour_;
    const auto number = [&](Value* value) {
      return value->type.dtype == DType::I1 ? b.cast(value, DType::I32) : value;
    };
    for (Value* input : inputs)
      same = b.binary(Opcode::And, same, b.binary(Opcode::Eq, number(input), number(ofOther(input))));
    return same;
  }

 private:
  const ProgramLoop programs_;
  Op* loop_;
  Value *own_, *other_, *peer_, *hasNeighbour_;
};

void shareWhere(Value* same, Op& copy) {
  Op& choice = Builder::before(copy).op(Opcode::If, {same});
  for (const bool multicasts : {true, false}) {
    Builder arm = Builder::atEnd(choice.addRegion(), copy.loc);
    ValueMap unchanged;
    Op& chosen = arm.clone(copy, unchanged);
    if (multicasts) chosen.set({attr::multicast, 1});
    arm.op(Opcode::Yield, {});
  }
  copy.erase();
}

}  // namespace

void pairBlocks(Function& function, Schedule& schedule) {
  const ClusterPlan& cluster = schedule.plan.cluster;
  if (cluster.rings.empty()) return;
  const Op& roles = *rolesOf(function);
  const Neighbour consumed(roles.region(0)), produced(roles.region(1));
  schedule.launch.pairsBlocks = true;
  for (Op* ring : cluster.rings) {
    ring->set({attr::paired, 1});
    for (Op* step : ring->result()->users()) {
      if (step->is(Opcode::RingRelease)) step->addOperand(consumed.peer());
    }
  }
  for (Op* copy : cluster.multicasts) {
    if (isOneBox(*copy, schedule.launch)) schedule.launch.maps[copy->get(attr::map)].box[1] /= 2;
    shareWhere(produced.hasSameTile(*copy), *copy);
  }
  removeDeadCode(function);
}

}  // namespace tegula
