#include "schedule/pipeline/stalls.h"

#include <algorithm>
#include <unordered_set>

#include "analysis/tile_forms.h"
#include "schedule/common/queries.h"
#include "schedule/guards/overlaps.h"
#include "schedule/order/run_ahead.h"
#include "schedule/order/waits.h"

namespace tegula {
namespace {

// The loads of tiles that the operands of dots are computed from, but not those that only give others their addresses.
std::unordered_set<const Op*> loadsOfOperands(const std::vector<Op*>& ops) {
  Values pending;
  for (const Op* op : ops) {
    if (isDot(*op)) pending.insert(pending.end(), {op->operand(arg::a), op->operand(arg::b)});
    if (op->is(Opcode::WriteShared)) pending.push_back(op->operand(arg::value));
  }
  std::unordered_set<const Op*> seen, loads;
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    const Op* op = value->def();
    if (!op || !value->type.isTile() || !seen.insert(op).second) continue;
    if (op->is(Opcode::Load)) loads.insert(op);
    if (op->hasAll(Pure) && !isDot(*op)) pending.insert(pending.end(), op->operands().begin(), op->operands().end());
  }
  return loads;
}

std::string placeOf(const Op& op, const Op& load) {
  if (!op.loc) return "";
  return load.loc && load.loc->file == op.loc->file ? format(" at line $0", op.loc->line)
                                                    : format(" at $0:$1", op.loc->file, op.loc->line);
}

// What all the loads of one loop have in common.
struct Body {
  const Op* innerLoop = nullptr;
  std::vector<const Op*> fences, writes;
  bool hasDot = false;

  explicit Body(const Op& loop) {
    for (const Op* op : loop.regions().back()->walk()) {
      if (!innerLoop && isLoop(*op)) innerLoop = op;
      if (ordersMemory(*op)) fences.push_back(op);
      if (op->hasAny(Writes)) writes.push_back(op);
      hasDot |= isDot(*op);
    }
  }
};

Obstacle obstacleOf(const Op& load, const Op& loop, const Body& body, Schedule& schedule) {
  if (load.parent() != &loop)
    return {"it is under the `if`" + placeOf(*load.parent(), load), "load before the `if`, with a mask if need be"};
  if (loop.is(Opcode::While)) {
    return {"the loop" + placeOf(loop, load) + " is a `while`, or may end early",
            "count its trips first, and loop with `for` and no `break`"};
  }
  if (body.innerLoop) {
    return {"its loop holds another" + placeOf(*body.innerLoop, load), "unroll the inner loop with tl.static_range"};
  }
  if (schedule.stagesOf(loop) < 2)
    return {"the loop" + placeOf(loop, load) + " has one stage", "pass num_stages=2 or more, with blocks that fit"};
  for (const Op* fence : body.fences) {
    if (mayRunAhead(load, *fence, schedule.overlaps())) continue;
    return {format("nothing may pass the `$0`$1", fence->opcode, placeOf(*fence, load)),
            fence->is(Opcode::Atomic) ? R"(pass sem="relaxed")" : "move it out of the loop"};
  }
  for (const Op* write : body.writes) {
    if (!schedule.overlaps().canSeparate(load, *write))
      return {format("it may read what the `$0`$1 writes", write->opcode, placeOf(*write, load)), kOrderAdvice};
  }
  return {"it moves fewer than 4 bytes at a time, or its address depends on the work of the loop" + placeOf(loop, load),
          "align its rows to 16 bytes, and compute its address from the loop's index"};
}

}  // namespace

void noteStalls(const Function& function, Schedule& schedule) {
  const std::vector<Op*> ops = function.walk();
  if (std::ranges::none_of(ops, [](const Op* op) { return isDot(*op); })) return;
  const std::unordered_set<const Op*> loads = loadsOfOperands(ops);
  std::map<const Op*, Body> bodies;
  for (const Op* load : ops) {
    const Op* loop = loads.contains(load) ? loopAround(*load) : nullptr;
    if (!loop || loop->origin == 0 || (loop->is(Opcode::For) && constantTrips(*loop).value_or(2) < 2)) continue;
    const Body& body = bodies.try_emplace(loop, *loop).first->second;
    if (!body.hasDot) continue;
    auto [reason, advice] = obstacleOf(*load, *loop, body, schedule);
    schedule.note(*load, "not pipelined: " + reason, std::move(advice));
  }
}

}  // namespace tegula
