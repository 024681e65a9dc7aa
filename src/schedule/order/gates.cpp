#include "schedule/order/gates.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "analysis/effects.h"
#include "schedule/common/loop_work.h"
#include "schedule/common/queries.h"
#include "schedule/order/waits.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

bool warpCanRun(const std::vector<Op*>& ops) {
  return std::ranges::all_of(ops, [](const Op* op) { return canRun(*op, Producer::Warp); });
}

// Moves what the gate needs of the ops `between` up before the row, unless any of that is more than arithmetic.
bool bringOperands(const Op& gate, std::vector<Op*>& between, Op& row) {
  std::unordered_set<const Op*> needed;
  const auto need = [&](const Op& user) {
    for (const Value* operand : user.operands()) needed.insert(operand->def());
  };
  need(gate);
  for (auto op = between.rbegin(); op != between.rend(); ++op) {
    if (!needed.contains(*op)) continue;
    if (!(*op)->hasAll(Pure)) return false;
    need(**op);
  }
  for (Op* op : between) {
    if (needed.contains(op)) op->moveBefore(row);
  }
  std::erase_if(between, [&](const Op* op) { return needed.contains(op); });
  return true;
}

// Gates in a row share one branch, and the loads after them are then in flight together. A gate may move up as long as
// it passes nothing that it might have to wait for.
void lineUp(const Block& block) {
  Op* row = nullptr;  // its first gate
  std::vector<Op*> between;
  for (Op* op : block.ops()) {
    if (!op->is(Opcode::Gate) || !op->has(attr::written)) {
      const bool isMarkOfRead = op->is(Opcode::Mark) && !op->has(attr::written);
      if (!isMarkOfRead && (!op->regions().empty() || !isRemovable(*op))) row = nullptr;
      between.push_back(op);
    } else if (row && bringOperands(*op, between, *row)) {
      op->moveBefore(*std::exchange(row, op));
    } else {
      row = op;
      between.clear();
    }
  }
}

// The bytes of scalars that lie side by side, as distances from a pointer.
struct Piece {
  Op* op = nullptr;  // their gate or mark
  const Value* base = nullptr;
  int64_t start = 0, stop = 0;
};

Piece pieceOf(Op& op) {
  const Op* address = op.operand(arg::start)->definedBy(Opcode::Bitcast);
  const Op* end = op.operand(arg::stop)->definedBy(Opcode::Add);
  if (!address || !end || end->operand(0) != address->result() || !address->operand(0)->type.isPointer) return {};
  const Value* base = address->operand(0);
  const int64_t size = byteSize(base->type.dtype);
  if (constantInteger(end->operand(1)) != size) return {};
  int64_t start = 0;
  for (const Op* step = nullptr; (step = base->definedBy(Opcode::AddPtr)); base = step->operand(0)) {
    const std::optional<int64_t> distance = constantInteger(step->operand(1));
    if (!distance || *distance != int32_t(*distance)) break;
    start += *distance * size;
  }
  return {&op, base, start, start + size};
}

// The entries of a table's row need only one gate and one mark. Each moves down to the next of its kind, but passes no
// gate, unless it is one of the same row.
void joinNeighbours(const Block& block) {
  Piece last;
  for (Op* op : block.ops()) {
    if (!op->is(Opcode::Gate) && !op->is(Opcode::Mark)) {
      if (last.op && (last.op->is(Opcode::Gate) || !op->regions().empty() || !isRemovable(*op))) last = {};
      continue;
    }
    Piece piece = pieceOf(*op);
    const bool isAlike = piece.op && last.op && last.base == piece.base && last.op->opcode == op->opcode &&
                         last.op->has(attr::written) == op->has(attr::written);
    if (isAlike && (last.stop == piece.start || piece.stop == last.start)) {
      const arg::Name end = last.stop == piece.start ? arg::start : arg::stop;
      op->setOperand(end, last.op->operand(end));
      piece = {op, piece.base, std::min(last.start, piece.start), std::max(last.stop, piece.stop)};
      last.op->erase();
    }
    last = piece;
  }
}

}  // namespace

bool canRun(const Op& op, Producer producer) {
  if (op.is(Opcode::Load)) return (op.type().isScalar() || producer == Producer::Warpgroup) && isRemovable(op);
  if (op.is(Opcode::Dot) || op.is(Opcode::Gather) || op.is(Opcode::Move)) return false;
  return op.hasAny(Control) || (op.hasAll(Pure) && op.regions().empty());
}

// Both roles must come by equally often, so the place is also outside any branch that the producer cannot decide.
const Gates::Place& Gates::placeOf(Op& access) const {
  const auto [known, isNew] = places_.try_emplace(&access, Place{&access});
  Place& place = known->second;
  if (!isNew) return place;
  for (Op* outer = access.parent(); outer; outer = outer->parent()) {
    const std::vector<Op*> deciding = dependenciesOf(conditionsOf(*outer));
    if (streamsToDots(*outer) || !warpCanRun(deciding)) {
      place = {outer};
    } else {
      place.loads.insert(place.loads.end(), deciding.begin(), deciding.end());
    }
  }
  Values addressing{pointerOf(access)};
  if (maskOf(access)) addressing.push_back(maskOf(access));
  for (; !addressing.empty() && !place.hasRange; addressing.pop_back()) {
    const std::vector<Op*> needed = dependenciesOf(addressing);
    const auto comesLate = [&](const Op* op) { return op->is(Opcode::Load) && place.holder->contains(*op); };
    if (!warpCanRun(needed) || std::ranges::any_of(needed, comesLate)) continue;
    place.hasRange = true;
    place.isMasked = addressing.size() > 1;
    place.loads.insert(place.loads.end(), needed.begin(), needed.end());
  }
  std::erase_if(place.loads, [](const Op* op) { return !op->is(Opcode::Load); });
  return place;
}

bool Gates::canKeep(const Crossing& crossing) const {
  const auto [earlier, later] = crossing;
  return earlier->origin != 0 && later->origin != 0 && !placeOf(*earlier).holder->contains(*later) &&
         !placeOf(*later).holder->contains(*earlier);
}

void Gates::place(const std::vector<Crossing>& crossings) {
  std::set<const Block*> blocks;
  for (const auto [earlier, later] : crossings) {
    add(Opcode::Mark, *earlier, earlier->hasAny(Writes));
    add(Opcode::Gate, *later, earlier->hasAny(Writes));
    blocks.insert(placeOf(*later).holder->block());
  }
  for (const Block* block : blocks) {
    lineUp(*block);
    joinNeighbours(*block);
  }
}

ByteRange Gates::rangeOf(Op& access) {
  const Place& place = placeOf(access);
  const auto [known, isNew] = ranges_.try_emplace(&access);
  if (isNew)
    known->second =
        place.hasRange ? computeByteRange(access, place.isMasked, *place.holder) : allOfMemory(*place.holder);
  return known->second;
}

// A mark comes after its access, so that no other gate can forget it too soon. A release may let another kernel write
// anywhere, so it waits for all that the producer has read.
void Gates::add(Opcode opcode, Op& access, bool isWritten) {
  if (!placed_.emplace(opcode, &access, isWritten).second) return;
  const Place& place = placeOf(access);
  const bool isGate = opcode == Opcode::Gate;
  const ByteRange range = isGate && releases(access) ? allOfMemory(*place.holder) : rangeOf(access);
  Builder builder = isGate ? Builder::before(*place.holder) : Builder::after(*place.holder);
  builder.loc = access.loc;
  Op& added = builder.op(opcode, {range.start, range.stop});
  added.origin = access.origin;
  if (isWritten) added.set({attr::written, 1});
}

void placeGates(Function&, Schedule& schedule) { Gates().place(schedule.plan.gates); }

bool hasGates(const Function& function) { return std::ranges::count(function.walk(), Opcode::Gate, &Op::opcode) != 0; }

}  // namespace tegula
