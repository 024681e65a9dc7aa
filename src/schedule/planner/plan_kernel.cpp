// The planner's steps. The first makes all choices that tile IR is enough for; the others wait for their facts.
#include <algorithm>

#include "schedule/common/queries.h"
#include "schedule/planner/planner.h"

namespace tegula {
namespace {

// For each thread: twice this is all its registers. More warps than two groups would each have fewer.
constexpr int64_t kMostAccumulatorBytes = 128 * sizeof(float);
constexpr int kMostFittedWarps = 2 * kWarpsPerGroup;

// Doubles the warps of a kernel whose accumulator would not fit in its threads' registers.
void planWarps(const std::vector<Op*>& dots, Schedule& schedule) {
  if (schedule.keepsThreads || !schedule.considers("fit-warps")) return;
  int& warps = schedule.plan.warps;
  for (const Op* dot : dots) {
    const int64_t bytes = dot->type().size() * std::max(dot->type().elementBytes(), 4);
    while (bytes > kMostAccumulatorBytes * warps * kWarpSize && warps < kMostFittedWarps) {
      warps *= 2;
      schedule.note(*dot, format("takes $0 warps, so that the result fits in registers", warps));
    }
  }
  schedule.launch.threads = warps * kWarpSize;
}

// Where there is none for fp8, the instructions for f16 serve.
bool hasTensorCoresFor(DType dtype, const Target& target) {
  if (dtype == DType::BF16) return target.hasBFloat16;
  return dtype != DType::F32 || target.hasDeepMma;
}

DotUnit unitFor(const Op& dot, const Schedule& schedule) {
  const Type& a = dot.operand(arg::a)->type;
  const bool exactFloats = a.dtype == DType::F64 || (a.dtype == DType::F32 && dot.get(attr::tf32) == 0);
  if (exactFloats || !hasTensorCoresFor(a.dtype, schedule.target) || a.shape.back() * a.elementBytes() < kMmaDepthBytes)
    return DotUnit::Fma;
  const Shape& shape = dot.type().shape;
  const bool fillsGroup = shape.size() == 2 && shape[0] >= kWarpgroupMmaRows && shape[1] >= kMmaColumns;
  const bool hasGroups = schedule.target.hasWarpgroupMma && schedule.plan.warps >= kWarpsPerGroup;
  return fillsGroup && hasGroups ? DotUnit::WarpgroupMma : DotUnit::Mma;
}

}  // namespace

void planKernel(Function& function, Schedule& schedule) {
  std::vector<Op*> dots = function.walk();
  std::erase_if(dots, [](const Op* op) { return !op->is(Opcode::Dot); });
  planWarps(dots, schedule);
  for (Op* dot : dots) schedule.plan.add(*dot, unitFor(*dot, schedule));
  planRoles(function, schedule);
  planStages(function, schedule);
  noteStalls(function, schedule);
  planSharedOperands(function, schedule);
}

void planTrips(Function& function, Schedule& schedule) {
  planDeferredSteps(function, schedule);
  planOrders(function, schedule);
}

void planTiming(Function& function, Schedule& schedule) {
  planTurns(function, schedule);
  planDeferredStores(function, schedule);
  planOpeningLoads(function, schedule);
}

void planBlocks(Function& function, Schedule& schedule) {
  planClusters(function, schedule);
  planRegisters(function, schedule);
}

}  // namespace tegula
