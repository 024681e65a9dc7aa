// Decides which operands of a loop's mma.sync stay in shared memory, since its registers cannot keep them.
//
// It counts what a thread holds however ptxas orders the instructions: the tiles that the loop carries, the largest
// result that a trip starts anew, one step along K of a passing operand, and the operands from outside. Of those, each
// warp holds all that its part of the result needs, so warps that divide the columns each hold the whole of A.
#include <algorithm>

#include "layout/hardware.h"
#include "schedule/common/loop_work.h"
#include "schedule/common/queries.h"
#include "schedule/common/registers.h"
#include "schedule/plan/choices.h"
#include "schedule/planner/planner.h"

namespace tegula {
namespace {

int64_t registersIn(const Layout& layout, const Type& type) { return layout.registerCount() * type.elementBytes() / 4; }

// Indices and masks are mostly folded into instructions.
int64_t carriedRegisters(const Op& loop, int numWarps) {
  int64_t bytes = 0;
  for (const Value* next : loop.regions().back()->yield().operands()) {
    const Type& type = next->type;
    const bool isData = isFloat(type.dtype) || next->definedBy(Opcode::Dot);
    if (type.isTile() && !type.isPointer && isData) bytes += type.size() * type.elementBytes();
  }
  return bytes / 4 / kWarpSize / numWarps;
}

// The order along K of a tf32 dot depends on whether its A comes from a dot, which a buffer would hide.
bool decidesOrder(Value* operand) {
  return operand->type.dtype == DType::F32 &&
         std::ranges::any_of(dependenciesOf({operand}), [](const Op* op) { return op->is(Opcode::Dot); });
}

// The fewest operands from outside the loop without which the rest fits, or else all.
Values evictedFrom(const Op& loop, const std::vector<Op*>& dots, const Schedule& schedule, bool severalDots) {
  std::vector<std::pair<int64_t, Value*>> invariants;  // with their registers
  int64_t started = 0, passing = 0;
  for (const Op* dot : dots) {
    const Shape& shape = dot->type().shape;
    const Layout result = accumulatorLayout(DotUnit::Mma, shape, schedule.plan.warps, severalDots);
    // An f16 sum is widened first, so its dot does not start from a constant.
    if (constantBits(dot->operand(arg::acc)) && dot->type().dtype != DType::F16)
      started = std::max(started, registersIn(result, dot->type()));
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

void planSharedOperands(Function& function, Schedule& schedule) {
  Plan& plan = schedule.plan;
  if (std::ranges::count(plan.dots, DotUnit::Mma, &DotPlan::unit) == 0 || !schedule.allows(kShareInvariants)) return;
  schedule.pass = "stage-operands";
  const LoopWorks loops(function);
  for (const LoopWork& loop : loops.all()) {
    std::vector<Op*> dots = loop.dots;
    std::erase_if(dots, [&](const Op* dot) { return plan.ofDot(*dot).unit != DotUnit::Mma; });
    const Values evicted = dots.empty() ? Values{} : evictedFrom(*loop.op, dots, schedule, plan.dots.size() > 1);
    if (evicted.empty()) continue;
    schedule.note(*loop.op, "an operand from before the loop stays in shared memory, for want of registers");
    for (const Op* dot : dots) {
      DotPlan& planned = plan.ofDot(*dot);
      planned.isCrowded = true;
      for (const DotSide side : {DotSide::A, DotSide::B}) {
        if (std::ranges::count(evicted, dot->operand(int(side))) != 0) planned.sharedOperands.push_back(side);
      }
    }
  }
}

}  // namespace tegula
