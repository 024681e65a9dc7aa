// Counts what a thread holds however ptxas orders the instructions: the tiles that the loop carries, the largest result
// that a trip starts anew, one step along K of a passing operand, and the operands from outside. Of those, each warp
// holds all that its part of the result needs, so warps that divide the columns each hold the whole of A.
#include "schedule/prepare/crowded_loops.h"

#include <algorithm>

#include "layout/hardware.h"
#include "schedule/common/queries.h"
#include "schedule/common/registers.h"

namespace tegula {
namespace {

int64_t registersIn(const Layout& layout, const Type& type) { return layout.registerCount() * type.elementBytes() / 4; }

// Indices and masks are mostly folded into instructions.
int64_t carriedRegisters(const Op& loop, int numWarps) {
  int64_t bytes = 0;
  for (const Value* next : loop.regions().back()->yield().operands()) {
    const Type& type = next->type;
    const bool isData = isFloat(type.dtype) || (next->def() && isDot(*next->def()));
    if (type.isTile() && !type.isPointer && isData) bytes += type.size() * type.elementBytes();
  }
  return bytes / 4 / kWarpSize / numWarps;
}

// The order along K of a tf32 dot depends on whether its A comes from a dot, which a buffer would hide.
bool decidesOrder(Value* operand) {
  return operand->type.dtype == DType::F32 &&
         std::ranges::any_of(dependenciesOf({operand}), [](const Op* op) { return isDot(*op); });
}

Values evictedFrom(const Op& loop, const std::vector<Op*>& dots, const Schedule& schedule, bool severalDots) {
  std::vector<std::pair<int64_t, Value*>> invariants;  // with their registers
  int64_t started = 0, passing = 0;
  for (const Op* dot : dots) {
    const Shape& shape = dot->type().shape;
    const Layout result = accumulatorLayout(DotUnit::Mma, shape, schedule.plan.warps, severalDots);
    if (constantBits(dot->operand(arg::acc))) started = std::max(started, registersIn(result, dot->type()));
    for (const DotSide side : {DotSide::A, DotSide::B}) {
      Value* operand = dot->operand(int(side));
      const Type& type = operand->type;
      const Layout fragments = operandLayout(DotUnit::Mma, side, result, shape, type.shape, type.elementBytes());
      const int64_t steps = type.shape[depthAxis(side, type.shape)] * type.elementBytes() / kMmaDepthBytes;
      if (loop.defines(*operand)) passing = std::max(passing, registersIn(fragments, type) / steps);
      if (loop.defines(*operand) || constantBits(operand)) continue;
      const std::pair invariant(registersIn(fragments, type), operand);
      if (std::ranges::count(invariants, invariant) == 0) invariants.push_back(invariant);
    }
  }
  int64_t needed = kRegistersBesideTiles + carriedRegisters(loop, schedule.plan.warps) + started + passing;
  for (const auto& [registers, operand] : invariants) needed += registers;

  const int available = schedule.maxRegisters > 0 ? schedule.maxRegisters : registersFor(schedule.plan.warps);
  std::ranges::stable_sort(invariants, std::greater{}, [](const auto& invariant) { return invariant.first; });
  Values evicted;
  for (const auto& [registers, operand] : invariants) {
    if (needed <= available || decidesOrder(operand)) continue;
    evicted.push_back(operand);
    needed -= registers;
  }
  return evicted;
}

}  // namespace

std::vector<CrowdedLoop> findCrowdedLoops(const Function& function, const Schedule& schedule) {
  std::vector<Op*> dots = function.walk();
  std::erase_if(dots, [](const Op* op) { return !isDot(*op); });
  const bool severalDots = dots.size() > 1;
  std::erase_if(dots, [](const Op* op) { return !op->is(Opcode::DotWarp) || !loopAround(*op); });

  std::vector<CrowdedLoop> crowded;
  while (!dots.empty()) {
    const Op& loop = *loopAround(*dots[0]);
    const auto others = std::ranges::stable_partition(dots, [&](const Op* dot) { return loopAround(*dot) == &loop; });
    const std::vector<Op*> own(dots.begin(), others.begin());
    dots.erase(dots.begin(), others.begin());
    if (Values evicted = evictedFrom(loop, own, schedule, severalDots); !evicted.empty())
      crowded.push_back({own, std::move(evicted)});
  }
  return crowded;
}

}  // namespace tegula
