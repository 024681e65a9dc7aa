// Decides which block runs which program, in a kernel with dots, whose loads a producer runs ahead.
//
// Where it is known how long each program takes, the kernel becomes persistent, so that one program's loads overlap the
// end of the one before. Where lengths are loaded, or uneven programs may return early, the hardware deals them out,
// and those that are likely to be longest go first.
#include <algorithm>

#include "ir/inline_ptx.h"
#include "schedule/common/loop_work.h"
#include "schedule/common/queries.h"
#include "schedule/common/registers.h"
#include "schedule/order/waits.h"
#include "schedule/passes.h"
#include "schedule/planner/program_lengths.h"

namespace tegula {
namespace {

// A poll may be waiting for an earlier program. A printed line, and inline PTX, take the block for the program.
bool countsOnItsBlock(const Op* op) { return mayPoll(*op) || op->is(Opcode::Print) || seesGrid(*op); }

// A loop over programs takes a few registers. Uneven programs mostly have a second loop for their masks too.
bool hasSpareRegisters(const Function& function, int warps) {
  const LoopWorks loops(function);
  return std::ranges::all_of(loops.all(), [&](const LoopWork& loop) {
    int64_t sums = 0;
    for (const Op* dot : loop.dots) sums += dot->operand(arg::acc)->definedBy(dot->opcode) ? 0 : dot->type().size();
    return sums / (warps * kWarpSize) + kRegistersBesideTiles < kMostRegistersBesideProducer;
  });
}

int axesOfIds(const std::vector<Op*>& ops) {
  int axes = 1;
  for (const Op* op : ops) axes = std::max(axes, op->is(Opcode::ProgramId) ? int(op->get(attr::axis)) + 1 : 0);
  return axes;
}

}  // namespace

void planGrid(Function& function, Schedule& schedule) {
  if (!schedule.plan.hasProducer() || !schedule.considers("order-programs")) return;
  const std::vector<Op*> ops = function.walk();
  if (std::ranges::none_of(ops, [](const Op* op) { return isDot(*op); })) return;
  if (const auto obstacle = std::ranges::find_if(ops, countsOnItsBlock); obstacle != ops.end())
    return schedule.note(**obstacle, "programs stay in the grid's order: this may depend on it");

  const auto [uneven, slope, isPredictable] = findProgramLengths(function);
  if (uneven && (!isPredictable || !hasSpareRegisters(function, schedule.plan.warps))) {
    schedule.note(*uneven, "not persistent: the loop's length differs between programs");
    if (!slope) return;
    schedule.plan.grid = {.order = GridOrder::LongestFirst, .slope = slope};
    return schedule.note(*uneven, "the longest programs start first");
  }
  schedule.plan.grid = {.order = GridOrder::Persistent, .axes = axesOfIds(ops), .slope = slope};
  if (uneven && slope) {
    schedule.note(*uneven, format("each block takes long and short programs alike: they $0 along axis $1",
                                  slope->rises ? "grow" : "shrink", slope->along.axis));
  }
  schedule.note(function.body().yield(), "persistent");
}

}  // namespace tegula
