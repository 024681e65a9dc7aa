// The plan as text.
#include <algorithm>
#include <set>

#include "schedule/plan/plan.h"

namespace tegula {
namespace {

std::string counted(int count, std::string_view noun) { return format("$0 $1$2", count, noun, count == 1 ? "" : "s"); }

// The kernel's own line, where the op comes from a function that it calls.
int lineOf(const Op& op) {
  const SourcePlace* place = op.loc.get();
  while (place && place->caller) place = place->caller.get();
  return place ? place->line : 0;
}

std::string describe(const AccessPlan& access) {
  const std::string slots = counted(access.slots, "slot");
  switch (access.transport) {
    case Transport::Registers: return format("into registers, $0 ahead", counted(access.tripsAhead, "trip"));
    case Transport::Copy: return format("cp.async, $0 ahead, $1", counted(access.tripsAhead, "trip"), slots);
    case Transport::ProducerCopy: return "cp.async by the producer, " + slots;
    case Transport::Tma: break;
  }
  if (access.isProduced()) return "TMA by the producer, " + slots;
  return access.lateParts == 0 ? "TMA" : format("TMA, in $0 under the next tile", counted(access.lateParts, "part"));
}

std::string describe(const DotPlan& dot) {
  if (dot.unit == DotUnit::Fma) return "FMA";
  std::string text = dot.unit == DotUnit::WarpgroupMma ? "wgmma" : "mma.sync";
  for (const DotSide side : dot.sharedOperands)
    text += format(", $0 stays in shared memory", side == DotSide::A ? "A" : "B");
  return text;
}

std::string describe(const PrefetchPlan& prefetch) {
  if (!prefetch.loop) return "to L2, as the program starts";
  return format("to L2, $0 before the end of the loop at line $1", counted(int(prefetch.trips), "trip"),
                lineOf(*prefetch.loop));
}

// Dots are counted from 1, in the order of the source.
std::string nameOf(const Op* dot, const Plan& plan) {
  const auto found = std::ranges::find(plan.dots, dot->origin, [](const DotPlan& each) { return each.op->origin; });
  return format("#$0", found - plan.dots.begin() + 1);
}

std::string describe(const LoopPlan& loop, const Plan& plan) {
  std::vector<std::string> parts, dots, turns;
  if (!loop.busyArms.empty()) parts.emplace_back("skips its idle trips");
  if (loop.copies > 1) parts.push_back(format("unrolled $0 times", loop.copies));
  for (const Op* op : loop.order) {
    if (op->is(Opcode::DotAsync)) dots.push_back(nameOf(op, plan));
  }
  if (!dots.empty()) parts.push_back("reordered, with dots " + join(dots, " "));
  for (const Turn& turn : loop.turns)
    turns.push_back(nameOf(turn.first, plan) + (turn.first == turn.last ? "" : " to " + nameOf(turn.last, plan)));
  if (!turns.empty()) parts.push_back("ping-pong on " + join(turns, " and on "));
  if (loop.keepsTurn) parts.emplace_back("keeps its last turn for the next loop");
  if (loop.deferredStep)
    parts.push_back(format("the last step of $0 in the next trip", nameOf(loop.deferredStep, plan)));
  if (!loop.deferredStores.empty()) parts.emplace_back("sends the last tile's stores");
  return join(parts, "; ");
}

std::string describe(const GridPlan& grid) {
  if (grid.order == GridOrder::AsLaunched) return "as launched";
  std::string order = grid.order == GridOrder::Persistent ? "persistent" : "longest first";
  if (!grid.slope) return order;
  return format("$0; programs $1 along axis $2", order, grid.slope->rises ? "grow" : "shrink", grid.slope->along.axis);
}

}  // namespace

std::string toText(const Plan& plan) {
  std::string text = format("tegula plan 1\nwarps: $0 compute", plan.warps);
  if (plan.producerWarps > 0) text += format(", $0 load", plan.producerWarps);
  if (plan.registers > 0) text += format("\nregisters: $0 compute, $1 load", plan.registers, plan.producerRegisters);
  if (plan.blocks > 0) text += format("\nblocks: $0 on each multiprocessor", plan.blocks);
  text += format("\ngrid: $0\n", describe(plan.grid));
  if (!plan.cluster.rings.empty()) text += "cluster: 2 blocks\n";
  if (plan.cluster.hasWholeLines) text += "cluster: 1 block, since rows are whole cache lines\n";

  std::vector<std::pair<const Op*, std::string>> rows;
  for (const AccessPlan& access : plan.accesses) rows.emplace_back(access.op, access.what + ": " + describe(access));
  for (size_t i = 0; const DotPlan& dot : plan.dots)
    rows.emplace_back(dot.op, format("#$0 $1: $2", ++i, dot.what, describe(dot)));
  for (const LoopPlan& loop : plan.loops) rows.emplace_back(loop.op, "loop: " + describe(loop, plan));
  for (const Op* copy : plan.cluster.multicasts) rows.emplace_back(copy, "multicast: where both blocks need the tile");
  for (const PrefetchPlan& each : plan.prefetches) rows.emplace_back(each.load, "prefetch: " + describe(each));
  for (const Rewrite& rewrite : plan.rewrites) rows.emplace_back(rewrite.op, rewrite.what);
  std::set<std::pair<int, int>> gatedLines;
  for (const auto& [earlier, later] : plan.gates) {
    if (gatedLines.emplace(lineOf(*earlier), lineOf(*later)).second)
      rows.emplace_back(later, format("gate: after line $0", lineOf(*earlier)));
  }
  std::ranges::stable_sort(rows, {}, [](const auto& row) { return std::pair(lineOf(*row.first), row.first->origin); });
  for (const auto& [op, row] : rows) text += format("line $0: $1\n", lineOf(*op), row);
  return text;
}

}  // namespace tegula
