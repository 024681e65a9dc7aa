#include "schedule/order/waits.h"

#include <algorithm>

#include "analysis/effects.h"
#include "ir/inline_ptx.h"
#include "schedule/common/queries.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

bool isOpaque(const Op& op) { return op.is(Opcode::Asm) && !isRemovable(op); }

// It swaps something in, and the same program later writes to the same place.
bool takesLock(const Op& poll) {
  const bool swaps = poll.is(Opcode::AtomicCas)
                         ? constantBits(poll.operand(arg::expected)) != constantBits(poll.operand(arg::value))
                         : poll.get(attr::kind) == "xchg";
  return swaps && std::ranges::any_of(poll.operand(arg::pointer)->users(), [&](const Op* user) {
           return changesMemory(*user) && !loopAround(poll)->contains(*user) && precedes(poll, *user);
         });
}

// As a program does that takes its next piece of work.
bool countsUp(const Op& poll) {
  return poll.get(attr::kind) == "add" && constantBits(poll.operand(arg::value)).value_or(0) != 0;
}

bool canAnswer(const Op& write, const Op& poll, const PointerRoots& roots) {
  if (isOpaque(write) || !changesMemory(write)) return isOpaque(write);
  if (isOpaque(poll)) return true;
  const Value *written = pointerOf(write), *polled = pointerOf(poll);
  const bool isAlike = byteSize(written->type.dtype) == byteSize(polled->type.dtype) &&
                       isFloat(written->type.dtype) == isFloat(polled->type.dtype);
  return isAlike || roots.mayShareArgument(written, polled);
}

}  // namespace

bool mayPoll(const Op& op) {
  const bool reads = (op.hasAny(Reads) && !op.hasAny(Scheduled) && !isRemovable(op)) || isOpaque(op);
  return reads && loopAround(op) && std::ranges::any_of(op.results(), &Value::isUsed);
}

bool ordersMemory(const Op& op) {
  if (op.is(Opcode::Load)) return !isRemovable(op);
  if (op.has(attr::quiet)) return true;
  if (op.hasAny(Writes) && op.get(attr::ordering) == "relaxed") return mayPoll(op);
  return op.hasAny(Orders) && !isRemovable(op) && !op.is(Opcode::Assert) && !op.is(Opcode::Print);
}

bool acquires(const Op& op) { return op.get(attr::ordering) == "acquire" || op.get(attr::ordering) == "acq_rel"; }

bool releases(const Op& op) {
  if (!op.has(attr::ordering)) return op.has(attr::quiet);
  return op.get(attr::ordering) == "release" || op.get(attr::ordering) == "acq_rel";
}

// In the PTX memory model, a release orders only what comes before it. A quiet acquire can only bring news of what
// this kernel writes, and relax-atomics has guarded each load after it apart from all that, where a guard can.
bool mayRunAhead(const Op& load, const Op& op, const Overlaps& overlaps) {
  if (!op.has(attr::quiet)) return !ordersMemory(op);
  return !acquires(op) || overlaps.canSeparateFromWrites(load);
}

bool waitsForPrograms(const Function& function) {
  const std::vector<Op*> ops = function.walk();
  if (std::ranges::any_of(ops, [](const Op* op) { return maySpin(*op); })) return true;
  if (std::ranges::none_of(ops, [](const Op* op) { return mayPoll(*op); })) return false;
  const PointerRoots roots(function);
  const auto awaitsProgram = [&](const Op* poll) {
    return mayPoll(*poll) && !takesLock(*poll) && !countsUp(*poll) &&
           std::ranges::any_of(ops, [&](const Op* write) { return canAnswer(*write, *poll, roots); });
  };
  return std::ranges::any_of(ops, [&](const Op* op) {
    const bool decidesInLoop = op->is(Opcode::While) || (op->is(Opcode::If) && loopAround(*op));
    return decidesInLoop && std::ranges::any_of(dependenciesOf(conditionsOf(*op)), awaitsProgram);
  });
}

// All threads of a program must see one value, or some would leave a loop that others stay in. That takes a barrier,
// which threads that have parted ways may never all reach.
void readOnce(Function& function, Schedule&) {
  for (Op* op : function.walk()) {
    if (!op->is(Opcode::Load) || isRemovable(*op)) continue;
    const Op* around = op->parent();
    while (around && !mayDiverge(*around)) around = around->parent();
    if (!around && !dependsOnThread(op->operands())) op->set({attr::once, 1});
  }
}

}  // namespace tegula
