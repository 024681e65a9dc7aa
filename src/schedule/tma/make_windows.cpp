// Makes a window of each access that the plan gives to TMA, and records how wide the other planned loads are.
#include "analysis/dead_code.h"
#include "schedule/common/global_access.h"
#include "schedule/passes.h"
#include "schedule/tma/windows.h"

namespace tegula {
namespace {

// Loads come first, as their guards are weaker while the stores of their results are still plain ones.
void convertAll(Function& function, Schedule& schedule, bool stores) {
  std::optional<WindowFinder> finder;
  for (const AccessPlan& access : schedule.plan.accesses) {
    if (access.transport != Transport::Tma || access.op->hasAny(Writes) != stores) continue;
    if (!finder) finder.emplace(function, schedule.launch);
    Op& plain = *access.op;
    const std::string choice = tmaChoiceOf(plain);
    schedule.plan.replace(plain, finder->convert(plain));
    schedule.launch.attribute(choice);
  }
  if (finder) removeDeadCode(function);
}

}  // namespace

void makeWindows(Function& function, Schedule& schedule) {
  if (schedule.plan.accesses.empty()) return;
  const Alignment alignment(function);
  for (const AccessPlan& access : schedule.plan.accesses) {
    if (access.transport == Transport::Tma || !access.op->type().isTile()) continue;
    GlobalAccess(*access.op, alignment).recordIn(*access.op);
    if (access.isProduced()) access.op->set({attr::produced, 1});
  }
  for (const bool stores : {false, true}) convertAll(function, schedule, stores);
}

}  // namespace tegula
