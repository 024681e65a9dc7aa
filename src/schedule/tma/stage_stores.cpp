// Sends the stores of windows through shared memory: each warp has its own part of one buffer, which all pass through.
#include "layout/hardware.h"
#include "schedule/common/queries.h"
#include "schedule/passes.h"

namespace tegula {

void stageStores(Function& function, Schedule& schedule) {
  Op* roles = rolesOf(function);
  Block& body = roles ? roles->region(0) : function.body();
  Value* staging = nullptr;
  for (Op* store : body.walk()) {
    if (!store->is(Opcode::StoreWindow)) continue;
    if (!staging) {
      // It lives as long as the kernel, so no barrier need stand between it and another use of its place.
      const Shape bytes{schedule.plan.warps, 2 * kWarpBoxBytes};
      staging = Builder::before(roles ? *roles : *body.first())
                    .value(Opcode::Alloc, {}, Type{DType::U8, bytes, false, 1}.withLayout(rowMajor(bytes)));
      Builder::before(body.yield()).op(Opcode::CopyOutWait, {staging});
    }
    Values operands = store->operands();
    operands.insert(operands.begin() + 1, staging);
    store->opcode = Opcode::CopyOut;
    store->setOperands(operands);
  }
}

}  // namespace tegula
