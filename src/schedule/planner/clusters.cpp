// Decides whether two neighbouring blocks of a persistent kernel share their loads, which pays where L2 is the limit.
//
// Where rows are whole cache lines, pairs only slow a kernel down. A guard keeps the fast variant to those.
#include <algorithm>

#include "schedule/common/queries.h"
#include "schedule/grid/neighbours.h"
#include "schedule/guards/launch_terms.h"
#include "schedule/order/gates.h"
#include "schedule/planner/planner.h"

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

bool canHalve(const Op& copy, const LaunchPlan& plan) {
  const std::vector<int>& box = plan.maps[copy.get(attr::map)].box;
  return !isOneBox(copy, plan) || (box.size() >= 2 && box[1] >= 2 * kSwizzleRows);
}

void guardLines(const Op& roles, Schedule& schedule) {
  LaunchPlan& plan = schedule.launch;
  if (!isBoundByLoads(roles.region(0))) return;
  std::vector<Op*> copies = roles.region(1).walk();
  std::erase_if(copies, [](const Op* op) { return !op->is(Opcode::CopyIn); });
  if (copies.empty()) return;
  std::erase_if(copies, [&](const Op* op) { return !splitsLines(*op, plan); });
  const auto isFixed = [&](const Op* copy) {
    return splitsSectors(*copy, plan) ||
           plan.terms[plan.maps[copy->get(attr::map)].strides[0]].kind == Term::Kind::Range;
  };
  if (std::ranges::any_of(copies, isFixed)) return;

  const Ranges ranges(roles.function());
  LaunchTerms terms(ranges, plan);
  for (const Op* copy : copies) {
    const TensorMapPlan& map = plan.maps[copy->get(attr::map)];
    const auto excess = terms.combine(Term::Kind::Rem, map.strides[0], terms.number(rowBytesOf(map), 64), 64);
    terms.guard(terms.combine(Term::Kind::Sub, terms.number(0, 64), excess, 64));
  }
  plan.attribute("guard-lines");
  schedule.plan.cluster.hasWholeLines = true;
}

void choosePairs(const Op& roles, Schedule& schedule) {
  const LaunchPlan& plan = schedule.launch;
  const bool isBound = isBoundByLoads(roles.region(0));
  const auto isSlow = [&](const Op* op) {
    return op->is(Opcode::CopyIn) && (splitsSectors(*op, plan) || (isBound && splitsLines(*op, plan)));
  };
  const ProgramLoop programs(roles.region(1));
  // A slot that threads have read needs a fence before TMA writes it, and that does not reach the other block.
  const auto canPair = [&](const Op* step) {
    return !step->is(Opcode::RingAcquire) || (programs.runsAlike(*step) && !step->next()->is(Opcode::ProxyFence));
  };
  for (Op* ring : roles.block()->ops()) {
    if (!ring->is(Opcode::Ring)) continue;
    const std::vector<Op*>& steps = ring->result()->users();
    if (std::ranges::none_of(steps, isSlow) || !std::ranges::all_of(steps, canPair)) continue;
    schedule.plan.cluster.rings.push_back(ring);
    for (Op* step : steps) {
      if (!step->is(Opcode::CopyIn) || step->has(attr::built) || !programs.canCompare(*step) || !canHalve(*step, plan))
        continue;
      schedule.plan.cluster.multicasts.push_back(step);
      schedule.note(*step, "neighbouring blocks share this tile where they can");
    }
  }
}

}  // namespace

void planClusters(Function& function, Schedule& schedule) {
  const Op* roles = rolesOf(function);
  if (!roles || schedule.plan.grid.order != GridOrder::Persistent) return;
  if (schedule.considers("guard-lines")) guardLines(*roles, schedule);
  // A gate holds up its own producer alone, which would also load for the other block.
  if (!schedule.plan.cluster.hasWholeLines && !hasGates(function) && schedule.considers("pair-blocks"))
    choosePairs(*roles, schedule);
}

}  // namespace tegula
