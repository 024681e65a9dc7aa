// Lets two neighbouring blocks of a persistent kernel fetch once the tiles that both need, where L2 is the limit.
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
//
// Where rows are whole cache lines, pairs only slow a kernel down. `guardLines` keeps the fast variant to those.
#include <algorithm>

#include "analysis/dead_code.h"
#include "schedule/common/queries.h"
#include "schedule/guards/launch_terms.h"
#include "schedule/order/gates.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

constexpr int kWidestClass = 16;    // the greatest divisor that an integer argument is specialized for
constexpr int kFewUsesOfLoad = 64;  // multiply-adds for each element, as in a tile of 128 by 128

int rowBytesOf(const TensorMapPlan& map) { return map.box[0] * map.elementBytes; }

// Whether the rows of the copy may start between multiples of so many bytes.
bool maySplit(int bytes, const Op& copy, const LaunchPlan& plan) {
  const TensorMapPlan& map = plan.maps[copy.get(attr::map)];
  return !map.strides.empty() && map.box[1] > 1 && divisorOfTerm(map.strides[0], plan, copy.function()) < bytes;
}

// L2 serves a request for part of a sector to each multiprocessor by itself, at about 6 TB/s in all.
bool splitsSectors(const Op& copy, const LaunchPlan& plan) {
  return maySplit(std::min(kSectorBytes, kWidestClass * copy.operand(arg::buffer)->type.elementBytes()), copy, plan);
}

// Each row may then take two requests.
bool splitsLines(const Op& copy, const LaunchPlan& plan) {
  return maySplit(rowBytesOf(plan.maps[copy.get(attr::map)]), copy, plan);
}

// A lone dot of small tiles asks nearly all of L2 that it can give.
bool isBoundByLoads(const Block& consumer) {
  std::vector<Op*> dots = consumer.walk();
  std::erase_if(dots, [](const Op* op) { return !isDot(*op); });
  if (dots.size() != 1 || !dots[0]->is(Opcode::DotAsync)) return false;
  const Shape& shape = dots[0]->has(attr::extents) ? dots[0]->get(attr::extents) : dots[0]->type().shape;
  return shape[0] * shape[1] <= kFewUsesOfLoad * (shape[0] + shape[1]);
}

// Each block of a pair sends half of the boxes.
bool makeBoxesEven(const Op& copy, LaunchPlan& plan) {
  std::vector<int>& box = plan.maps[copy.get(attr::map)].box;
  const Shape& copied = copy.has(attr::kept) ? copy.get(attr::kept) : copy.operand(arg::buffer)->type.shape;
  if (elementCount(Shape(box.begin(), box.end())) < elementCount(copied)) return true;
  if (box.size() < 2 || box[1] < 2 * kSwizzleRows) return false;
  box[1] /= 2;
  return true;
}

// One role's loop over its programs.
class Programs {
 public:
  explicit Programs(const Block& role) {
    for (Op* op : role.ops()) {
      if (op->is(Opcode::For)) loop_ = op;
    }
    Builder b = Builder::atStart(loop_->region(), loop_->loc);
    own_ = loop_->region().argument(0);
    Value* one = b.integer(own_->type.dtype, 1);
    other_ =
        b.binary(Opcode::Min, b.binary(Opcode::Xor, own_, one), b.binary(Opcode::Sub, loop_->operand(arg::stop), one));
    peer_ = b.binary(Opcode::And, other_, one);
    hasNeighbour_ = b.binary(Opcode::Ne, other_, own_);
  }

  Value* peer() const { return peer_; }

  // Whether every program runs the op equally often, in a loop.
  bool runsAlike(const Op& op) const {
    for (const Op* around = op.parent(); around != loop_; around = around->parent()) {
      const auto differs = [&](Value* bound) { return dependsOnProgram(bound); };
      if (!around->is(Opcode::For) || std::ranges::any_of(std::span(around->operands()).first(3), differs))
        return false;
    }
    return op.parent() != loop_;
  }

  // Whether the neighbour has the same operands each time. Null if that cannot be told before the op's loop.
  Value* isSameInBoth(Op& op) const {
    Op& holder = ancestorIn(loop_->region(), op);
    const Values inputs =
        inputsOf(Values(op.operandsFrom(arg::coordinates).begin(), op.operandsFrom(arg::coordinates).end()), holder);
    const auto isComparable = [](const Value* input) {
      return input->type.isScalar() && !input->type.isPointer && !isFloat(input->type.dtype);
    };
    if (!std::ranges::all_of(inputs, isComparable)) return nullptr;
    std::vector<Op*> slice = loop_->region().ops();
    const std::vector<Op*> needed = dependenciesOf(inputs);
    std::erase_if(slice, [&](const Op* each) { return std::ranges::count(needed, each) == 0; });
    if (!std::ranges::all_of(slice, [](const Op* each) { return isRemovable(*each); })) return nullptr;

    Builder b = Builder::before(holder);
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
  bool dependsOnProgram(Value* value) const { return std::ranges::count(dependenciesOf({value}), loop_) != 0; }

  // What `holder` takes from the program in order to compute these values.
  Values inputsOf(const Values& values, const Op& holder) const {
    Values inputs;
    const auto consider = [&](Value* value) {
      if (!holder.defines(*value) && dependsOnProgram(value) && std::ranges::count(inputs, value) == 0)
        inputs.push_back(value);
    };
    std::ranges::for_each(values, consider);
    for (const Op* op : dependenciesOf(values)) {
      if (!holder.contains(*op)) continue;
      std::ranges::for_each(op->operands(), consider);
      for (const Block* region : op->regions()) std::ranges::for_each(region->yield().operands(), consider);
    }
    return inputs;
  }

  Op* loop_ = nullptr;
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

void guardLines(Function& function, Schedule& schedule) {
  LaunchPlan& plan = schedule.launch;
  const Op* roles = rolesOf(function);
  if (!roles || plan.residentBlocks == 0 || !isBoundByLoads(roles->region(0))) return;
  std::vector<Op*> copies = roles->region(1).walk();
  std::erase_if(copies, [&](const Op* op) { return !op->is(Opcode::CopyIn) || !splitsLines(*op, plan); });
  const auto isFixed = [&](const Op* copy) {
    return splitsSectors(*copy, plan) ||
           plan.terms[plan.maps[copy->get(attr::map)].strides[0]].kind == Term::Kind::Range;
  };
  if (std::ranges::any_of(copies, isFixed)) return;

  const Ranges ranges(function);
  LaunchTerms terms(ranges, plan);
  for (const Op* copy : copies) {
    const TensorMapPlan& map = plan.maps[copy->get(attr::map)];
    const auto excess = terms.combine(Term::Kind::Rem, map.strides[0], terms.number(rowBytesOf(map), 64), 64);
    terms.guard(terms.combine(Term::Kind::Sub, terms.number(0, 64), excess, 64));
  }
  schedule.hasWholeLines = true;
}

void pairBlocks(Function& function, Schedule& schedule) {
  LaunchPlan& plan = schedule.launch;
  const Op* roles = rolesOf(function);
  // A gate holds up its own producer alone, which would also load for the other block.
  if (!roles || plan.residentBlocks == 0 || schedule.hasWholeLines || hasGates(function)) return;
  const bool isBound = isBoundByLoads(roles->region(0));
  const auto isSlow = [&](const Op* op) {
    return op->is(Opcode::CopyIn) && (splitsSectors(*op, plan) || (isBound && splitsLines(*op, plan)));
  };
  if (std::ranges::none_of(roles->region(1).walk(), isSlow)) return;

  const Programs consumed(roles->region(0)), produced(roles->region(1));
  for (Op* ring : function.body().ops()) {
    if (!ring->is(Opcode::Ring)) continue;
    const std::vector<Op*> steps = ring->result()->users();
    // A slot that threads have read needs a fence before TMA writes it, and that does not reach the other block.
    const auto canPair = [&](const Op* step) {
      return !step->is(Opcode::RingAcquire) || (produced.runsAlike(*step) && !step->next()->is(Opcode::ProxyFence));
    };
    if (std::ranges::none_of(steps, isSlow) || !std::ranges::all_of(steps, canPair)) continue;

    ring->set({attr::paired, 1});
    plan.pairsBlocks = true;
    schedule.plan.cluster = 2;
    for (Op* step : steps) {
      if (step->is(Opcode::RingRelease)) step->addOperand(consumed.peer());
      Value* same = step->is(Opcode::CopyIn) && !step->has(attr::built) ? produced.isSameInBoth(*step) : nullptr;
      if (!same || !makeBoxesEven(*step, plan)) continue;
      schedule.note(*step, "neighbouring blocks share this tile where they can");
      shareWhere(same, *step);
    }
  }
  removeDeadCode(function);
}

}  // namespace tegula
