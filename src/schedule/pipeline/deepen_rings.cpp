// Gives a second slot to what an outer loop loads, such as attention's queries, where shared memory has room to spare.
//
// With one, the producer waits for the end of the inner loop before it can load anything for the next round.
#include <algorithm>

#include "schedule/common/queries.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

constexpr int kMostBlocks = 4;

bool isOfOuterLoop(const Op& step, const Schedule& schedule) {
  const Op* loop = loopAround(step);
  return step.is(Opcode::RingAcquire) && loop && !isSteadyLoop(*loop) && schedule.stagesOf(*loop) > 1;
}

}  // namespace

void deepenRings(Function& function, Schedule& schedule) {
  if (!rolesOf(function)) return;
  allocateShared(function, schedule);
  int64_t used = schedule.launch.sharedBytes;
  int blocks = kMostBlocks;
  while (blocks > 1 && used > sharedBytesFor(blocks, schedule.target)) --blocks;

  for (const Op* ring : function.body().ops()) {
    if (!ring->is(Opcode::Ring) || ring->type().slots > 1) continue;
    const std::vector<Op*> steps = ring->result()->users();
    const auto acquire = std::ranges::find_if(steps, [&](const Op* step) { return isOfOuterLoop(*step, schedule); });
    if (acquire == steps.end()) continue;
    int64_t more = 0;
    for (const Value* buffer : (*acquire)->operands()) more += bufferBytes(buffer);
    if (used + more > sharedBytesFor(blocks, schedule.target)) continue;
    used += more;
    for (Value* buffer : (*acquire)->operands()) buffer->type.slots = 2;
  }
}

}  // namespace tegula
