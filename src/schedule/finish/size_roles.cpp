// Gives the rings and the roles the sizes that the plan has for them.
#include <algorithm>

#include "schedule/common/buffers.h"
#include "schedule/common/queries.h"
#include "schedule/passes.h"

namespace tegula {

void sizeRings(Function&, Schedule& schedule) {
  for (const AccessPlan& access : schedule.plan.accesses) {
    if (!access.isProduced() || !access.op->block()) continue;
    const std::vector<Op*>& users = allocationOf(access.op->operand(arg::buffer))->users();
    for (Value* buffer : (*std::ranges::find(users, Opcode::RingAcquire, &Op::opcode))->operands())
      buffer->type.slots = access.slots;
  }
}

void divideRegisters(Function& function, Schedule& schedule) {
  Op* roles = rolesOf(function);
  if (!roles) return;
  const Plan& plan = schedule.plan;
  roles->set({attr::warps, std::vector<int64_t>{plan.warps, plan.producerWarps}});
  if (plan.registers > 0) roles->set({attr::registers, std::vector<int64_t>{plan.registers, plan.producerRegisters}});
  schedule.launch.threads = (plan.warps + plan.producerWarps) * kWarpSize;
  if (schedule.launch.residentBlocks > 0) schedule.launch.residentBlocks = plan.blocks;
}

}  // namespace tegula
