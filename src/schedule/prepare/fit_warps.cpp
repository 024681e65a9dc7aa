// Doubles the warps of a kernel whose accumulator would not fit in its threads' registers.
#include "ir/ir.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

constexpr int64_t kMostAccumulatorBytes = 128 * sizeof(float);  // for each thread: twice this is all its registers
constexpr int kMostWarps = 8;                                   // more would each have fewer registers

}  // namespace

void fitWarps(Function& function, Schedule& schedule) {
  if (schedule.keepsThreads) return;
  for (const Op* op : function.walk()) {
    if (!op->is(Opcode::Dot)) continue;
    const int64_t bytes = op->type().size() * std::max(op->type().elementBytes(), 4);
    while (bytes > kMostAccumulatorBytes * schedule.launch.threads && schedule.numWarps < kMostWarps) {
      schedule.numWarps *= 2;
      schedule.launch.threads *= 2;
      schedule.note(*op, format("takes $0 warps, so that the result fits in registers", schedule.numWarps));
    }
  }
}

}  // namespace tegula
