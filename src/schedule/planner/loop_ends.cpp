// Decides what is left over from the end of a trip for the next, where the tensor cores would otherwise pause.
#include <algorithm>

#include "schedule/common/buffers.h"
#include "schedule/common/loop_work.h"
#include "schedule/common/queries.h"
#include "schedule/common/registers.h"
#include "schedule/planner/planner.h"

namespace tegula {
namespace {

constexpr int64_t kMostSteps = 16;  // of a dot along K: with more, there is little left to hide
constexpr int64_t kMostParts = 4;   // of a store, each of which is a branch in the loop

bool isUsedOnlyBy(const Value* value, const Op& user) {
  return value->users().size() == 1 && value->users()[0] == &user;
}

// The product of zeros that the first trip adds must change nothing, not even a sign.
bool accumulatesFromZero(const Op& dot) {
  const Value* sum = dot.operand(arg::acc);
  const std::optional<Carried> carried = carriedAs(*sum);
  return carried && sum->block() == dot.block() && sum == carried->current() && isUsedOnlyBy(sum, dot) &&
         carried->next() == dot.result() && isUsedOnlyBy(dot.result(), dot.block()->yield()) &&
         constantBits(carried->initial()) == 0 && (carried->loop.is(Opcode::For) || !carried->arguments()[0]->isUsed());
}

bool readsRing(const Value* operand, const Op& acquire) {
  const Op* read = operand->definedBy(Opcode::ReadShared);
  return read && std::ranges::count(acquire.operands(), allocationOf(read->operand(arg::buffer))) != 0;
}

// The nearest loop of dots before the store, in the same block, if its dots need all its registers.
Op* stepsBefore(const Op& store, const LoopWorks& loops) {
  Op* steps = store.previous();
  while (steps && (!isLoop(*steps) || loops.around(bodyOf(*steps).yield()).dots.empty())) steps = steps->previous();
  if (!steps || !loops.around(bodyOf(*steps).yield()).isSteady()) return nullptr;
  const auto takesRegisters = [](const Op* op) {
    return !op->is(Opcode::DotAsync) && !op->results().empty() && op->type().isTile();
  };
  return std::ranges::any_of(bodyOf(*steps).walk(), takesRegisters) ? nullptr : steps;
}

// How many boxes each warp sends, or 0 if the tile would not stay packed in its registers.
int64_t partsOf(const Op& store, const LaunchPlan& launch) {
  const Type& tile = store.operand(arg::value)->type;
  const std::vector<int>& box = launch.maps[store.get(attr::map)].box;
  const bool isPacked = tile.elementBytes() >= (isFloat(tile.dtype) ? 2 : 4);
  if (!isPacked || copyMask(*tile.layout) != 0) return 0;
  return tile.layout->registerCount() * kWarpSize / elementCount(Shape(box.begin(), box.end()));
}

}  // namespace

// For mma.sync whose warps refill their own ring, and so meet at a barrier in each trip.
void planDeferredSteps(Function& function, Schedule& schedule) {
  if (rolesOf(function) || !schedule.considers("stagger-dots")) return;
  const LoopWorks loops(function);
  for (const LoopWork& loop : loops.all()) {
    const std::vector<Op*> body = bodyOf(*loop.op).ops();
    const auto acquire = std::ranges::find(body, Opcode::RingAcquire, &Op::opcode);
    if (loop.dots.empty() || acquire == body.end()) continue;
    const auto streams = [&](const Op* dot) {
      return dot->is(Opcode::DotWarp) && dot->type().rank() == 2 && accumulatesFromZero(*dot) &&
             readsRing(dot->operand(arg::a), **acquire) && readsRing(dot->operand(arg::b), **acquire);
    };
    Op& last = *loop.dots.back();
    if (!std::ranges::all_of(loop.dots, streams) || stepsOf(last) < 2 || stepsOf(last) > kMostSteps) continue;
    schedule.plan.ofLoop(*loop.op).deferredStep = &last;
    schedule.note(last, "its last step runs under the next iteration's barrier");
  }
}

// Stores that must land in order stay where they are. A second block would fill the pause anyway.
void planDeferredStores(Function& function, Schedule& schedule) {
  const Op* roles = rolesOf(function);
  if (!roles || roles->has(attr::copied) || schedule.maxRegisters > 0 || !schedule.considers("delay-stores")) return;
  const std::vector<Op*> ops = roles->region(0).walk();
  if (std::ranges::any_of(ops, [](const Op* op) { return op->has(attr::landed) || op->is(Opcode::Mark); })) return;
  if (blocksWithin(schedule.launch.sharedBytes, schedule.target) > 1 || schedule.plan.warps < kWarpsPerGroup) return;
  const RegisterShares shares = shareRegisters(*roles, kMostRegisters, schedule.launch.sharedBytes, schedule);
  const int budget = std::max(shares.consumers, registersFor(schedule.plan.warps + shares.producerWarps));

  const LoopWorks loops(function);
  std::unordered_map<const Op*, int> held;  // registers, by the loop over tiles
  for (auto at = ops.rbegin(); at != ops.rend(); ++at) {
    Op& store = **at;
    if (!store.is(Opcode::CopyOut) || !isLoop(*store.parent()) || !schedule.plan.find(store)) continue;
    if (store.has(attr::built)) continue;  // the next tile may build another map
    const LoopWork& tiles = loops.around(store);
    Op* steps = stepsBefore(store, loops);
    const int64_t parts = partsOf(store, schedule.launch);
    if (!steps || steps != tiles.innerDots || !tiles.dots.empty() || parts == 0 || parts > kMostParts) continue;
    if (steps->has(attr::resultRepeats) || tiles.op->has(attr::resultRepeats)) continue;  // one for each result
    const int registers = held[tiles.op] + registersOf(store.operand(arg::value));
    if (registersNeeded(bodyOf(*steps)) + registers > budget) continue;
    held[tiles.op] = registers;
    schedule.plan.of(store).lateParts = int(parts);
    schedule.plan.ofLoop(*steps).deferredStores.push_back(&store);
    schedule.note(store, "it leaves under the next tile's dots");
  }
}

}  // namespace tegula
