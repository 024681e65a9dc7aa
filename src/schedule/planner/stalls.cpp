// Tells the user which line keeps a loop of dots from being pipelined.
#include <algorithm>
#include <unordered_set>

#include "analysis/tile_forms.h"
#include "schedule/common/loop_work.h"
#include "schedule/common/queries.h"
#include "schedule/order/early_loads.h"
#include "schedule/order/run_ahead.h"
#include "schedule/order/waits.h"
#include "schedule/planner/planner.h"

namespace tegula {
namespace {

// The loads of tiles that the operands of dots are computed from, but not those that only give others their addresses.
std::unordered_set<const Op*> loadsOfOperands(const std::vector<Op*>& ops) {
  Values pending;
  for (const Op* op : ops) {
    if (op->is(Opcode::Dot)) pending.insert(pending.end(), {op->operand(arg::a), op->operand(arg::b)});
  }
  std::unordered_set<const Op*> seen, loads;
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    const Op* op = value->def();
    if (!op || !value->type.isTile() || !seen.insert(op).second) continue;
    if (op->is(Opcode::Load)) loads.insert(op);
    if (op->hasAll(Pure) && !op->is(Opcode::Dot))
      pending.insert(pending.end(), op->operands().begin(), op->operands().end());
  }
  return loads;
}

std::string placeOf(const Op& op, const Op& load) {
  if (!op.loc) return "";
  return load.loc && load.loc->file == op.loc->file ? format(" at line $0", op.loc->line)
                                                    : format(" at $0:$1", op.loc->file, op.loc->line);
}

Obstacle obstacleAt(const Op& op, const Op& load) {
  if (!ordersMemory(op))
    return {format("it may read what the `$0`$1 writes", op.opcode, placeOf(op, load)), kOrderAdvice};
  return {format("nothing may pass the `$0`$1", op.opcode, placeOf(op, load)),
          op.is(Opcode::Atomic) ? R"(pass sem="relaxed")" : "move it out of the loop"};
}

Obstacle obstacleOf(Op& load, const LoopWork& work, const LoopWrites& writes, const Schedule& schedule) {
  Op& loop = *work.op;
  if (work.innerDots) {
    return {"its loop holds another with dots" + placeOf(*work.innerDots, load),
            "unroll the inner loop with tl.static_range"};
  }
  if (schedule.stagesOf(loop) < 2)
    return {"the loop" + placeOf(loop, load) + " has one stage", "pass num_stages=2 or more, with blocks that fit"};
  if (const Op* write = writes.obstacleTo(load)) return obstacleAt(*write, load);
  const Op* late = TripSlice(loop, kCopyOperands).add(load, [&](const Op& op) { return writes.allowsEarly(op); });
  if (late && late->is(Opcode::Load) && writes.obstacleTo(*late)) return obstacleAt(*writes.obstacleTo(*late), load);
  if (late) {
    // The line to change is mostly where a tile is boiled down to a test or an index.
    const Op* nearest = TripSlice(loop, kCopyOperands).add(load, [&](const Op& op) {
      return writes.allowsEarly(op) && (!op.is(Opcode::Reduce) || std::ranges::count(dependenciesOf(op), late) == 0);
    });
    const std::string rest =
        nearest == late ? "" : format(", which waits for the `$0`$1", late->opcode, placeOf(*late, load));
    return {format("its address, or whether it runs, depends on the `$0`$1$2", nearest->opcode, placeOf(*nearest, load),
                   rest),
            "compute both from the loop's index and from tables"};
  }
  return {"it moves fewer than 4 bytes at a time" + placeOf(load, load), "align its rows to 16 bytes"};
}

}  // namespace

void noteStalls(const Function& function, Schedule& schedule) {
  if (schedule.plan.dots.empty()) return;
  schedule.pass = "pipeline-loops";
  const std::vector<Op*> ops = function.walk();
  const std::unordered_set<const Op*> loads = loadsOfOperands(ops);
  const LoopWorks loops(function);
  std::map<const Op*, LoopWrites> writes;
  for (Op* load : ops) {
    if (!loads.contains(load) || schedule.plan.find(*load)) continue;
    const LoopWork& loop = loops.around(*load);
    if (loop.dots.empty() || (loop.op->is(Opcode::For) && constantTrips(*loop.op).value_or(2) < 2)) continue;
    const LoopWrites& passed = writes.try_emplace(loop.op, *loop.op, schedule).first->second;
    auto [reason, advice] = obstacleOf(*load, loop, passed, schedule);
    schedule.note(*load, "not pipelined: " + reason, std::move(advice));
  }
}

}  // namespace tegula
