// Decides the order of a trip's ops, and where two warpgroups take turns at the tensor cores (ping-pong).
//
// A warpgroup's arithmetic is hidden by other groups' dots, or by its own. Attention's backward pass has
//
//   S = dot; P = exp(S); dV = dot(P); dP = dot; dS = P * dP; dK = dot(dS)
//
// A group on its own leaves the tensor cores idle twice in a trip. If S and dP start together, `exp` runs under dP.
// A few such orders are tried, and the quickest by the target's latencies wins. The source's order wins a tie, and
// no order may take registers that the block has not got.
#include <algorithm>

#include "schedule/common/loop_work.h"
#include "schedule/common/queries.h"
#include "schedule/common/registers.h"
#include "schedule/finish/allocate_shared.h"
#include "schedule/planner/planner.h"
#include "schedule/planner/trip_graph.h"
#include "schedule/planner/trip_time.h"

namespace tegula {
namespace {

constexpr size_t kMostDots = 16;  // in a trip, which bounds the time that planning takes

// The dots of so many levels start together, each with the others of its level.
constexpr int kGroupedLevels[] = {0, 1, kMostDots};

// Keeps the source's order as far as the groups allow.
class ListScheduler {
 public:
  ListScheduler(const TripGraph& graph, int groupedLevels)
      : graph_(graph), groupedLevels_(groupedLevels), isPlaced_(graph.size()) {}

  std::vector<Op*> run() {
    std::vector<int> dots;
    for (int node = 0; node < graph_.size(); ++node) {
      if (graph_.op(node).is(Opcode::DotAsync)) dots.push_back(node);
    }
    while (!dots.empty()) {
      const int first = dots[0], level = graph_.level(first);
      const auto rest = std::ranges::stable_partition(
          dots, [&](int dot) { return dot == first || (level < groupedLevels_ && graph_.level(dot) == level); });
      const std::vector<int> batch(dots.begin(), rest.begin());
      placeBatch(batch);
      placeSearches();
      std::erase_if(dots, [&](int dot) { return isPlaced_[dot]; });
    }
    placeEach([](int) { return true; });
    return order_;
  }

 private:
  // A scalar that no dot of the batch needs is loaded under them. Before, it would delay them: a proxy fence waits for
  // all of a thread's loads, and ptxas moves a uniform value to a uniform register at once. Integers mostly lead to
  // the addresses of further loads, so they stay.
  void placeBatch(const std::vector<int>& batch) {
    std::vector<int> late = batch;
    const std::vector<bool> isNeeded = graph_.withAncestors(batch);
    for (int node = 0; node < graph_.size(); ++node) {
      const Op& op = graph_.op(node);
      const bool loadsScalar = op.is(Opcode::Load) && op.type().isScalar() && isFloat(op.type().dtype);
      if (!isPlaced_[node] && !isNeeded[node] && (node > batch[0] || loadsScalar)) late.push_back(node);
    }
    const std::vector<bool> isLate = graph_.withDescendants(late);
    // The dots' own operands come last, since they must wait for all dots in flight.
    for (int node = 0; node < batch.back(); ++node) {
      if (!isPlaced_[node] && isNeeded[node] && batch.size() > 1 && makesOperand(graph_.op(node))) late.push_back(node);
    }
    const std::vector<bool> isLater = graph_.withDescendants(late);
    placeEach([&](int node) { return !isLater[node]; });
    placeEach([&](int node) { return !isLate[node]; });
    placeEach([&](int node) { return bool(isNeeded[node]); });
  }

  // A loop of scalars, such as the search for the next trip that works, runs while the threads would only wait.
  void placeSearches() {
    for (int node = 0; node < graph_.size(); ++node) {
      if (isPlaced_[node] || !isLoop(graph_.op(node))) continue;
      const std::vector<bool> isNeeded = graph_.withAncestors({node});
      bool isFree = true;
      for (int other = 0; other <= node; ++other)
        isFree &= !isNeeded[other] || isPlaced_[other] || isOfScalars(graph_.op(other));
      if (isFree) placeEach([&](int other) { return bool(isNeeded[other]); });
    }
  }

  void placeEach(const std::function<bool(int)>& isWanted) {
    for (int node = 0; node < graph_.size(); ++node) {
      if (isPlaced_[node] || !isWanted(node)) continue;
      isPlaced_[node] = true;
      order_.push_back(&graph_.op(node));
    }
  }

  const TripGraph& graph_;
  const int groupedLevels_;
  std::vector<bool> isPlaced_;
  std::vector<Op*> order_;
};

// The block that holds all of the loop's dots, if they are asynchronous and there is one.
const Block* blockOfDots(const LoopWork& loop) {
  if (!loop.isSteady() || loop.dots.empty() || loop.dots.size() > kMostDots) return nullptr;
  const Block* block = loop.dots[0]->block();
  const auto isThere = [&](const Op* dot) { return dot->is(Opcode::DotAsync) && dot->block() == block; };
  return std::ranges::all_of(loop.dots, isThere) ? block : nullptr;
}

std::vector<Op*> orderOf(const Block& block) {
  std::vector<Op*> ops = block.ops();
  ops.pop_back();
  return ops;
}

// A slot is refilled once both groups are done with it. One turn can use up all of a ring's slots if it has only one,
// or if it is not read in step with the dots.
bool waitsForOtherGroup(const Op& op, const Block& ofDots) {
  return op.is(Opcode::Barrier) || op.has(attr::scratch) ||
         (op.is(Opcode::RingWait) && (op.operand(0)->type.slots == 1 || op.block() != &ofDots));
}

// Where one loop follows another at once, as that of a causal mask does, a pass between them would make a group wait
// for the other's whole turn.
void keepTurn(Op& first, Op& second, Plan& plan) {
  if (first.block() != second.block()) return;
  for (const Op* op = first.next(); op != &second; op = op->next()) {
    const bool isBrief = op->hasAll(Pure) && op->regions().empty() && !op->hasAny(Scheduled) &&
                         (op->type().isScalar() || op->hasAny(Rearranges) || !isFloat(op->type().dtype));
    if (!isBrief && !op->is(Opcode::DotWait) && !op->is(Opcode::RingRelease)) return;
  }
  plan.ofLoop(first).keepsTurn = plan.ofLoop(second).inheritsTurn = true;
}

struct Room {
  int blocks;     // on a multiprocessor
  int registers;  // that each thread then has
};

Room roomOf(const Function& function, const Schedule& schedule) {
  const Op* roles = rolesOf(function);
  const int needed = registersNeeded(roles ? roles->region(0) : function.body());
  const int sharedBytes = sharedBytesNeeded(function, schedule), warps = schedule.plan.warps;
  Room room{blocksWithin(sharedBytes, schedule.target)};
  if (roles) {
    const RegisterShares shares = shareRegisters(*roles, needed, sharedBytes, schedule);
    room = {shares.blocks, std::max(shares.consumers, shares.atLaunch)};
  } else {
    while (room.blocks > 1 && needed > registersFor(room.blocks * warps)) --room.blocks;
    room.registers = registersFor(room.blocks * warps);
  }
  if (schedule.maxRegisters > 0) room.registers = schedule.maxRegisters;
  return room;
}

std::vector<Op*> bestOrder(const Block& block, Room room, const Schedule& schedule) {
  const TripGraph graph(block);
  std::vector<Op*> best;
  int64_t least = 0;
  for (const int groupedLevels : kGroupedLevels) {
    std::vector<Op*> order = ListScheduler(graph, groupedLevels).run();
    const int64_t period = TripTime(order, schedule.plan.warps, schedule.target).period(room.blocks);
    if (!best.empty() && (period >= least || registersNeeded(block, order) > room.registers)) continue;
    best = std::move(order);
    least = period;
  }
  return best;
}

}  // namespace

void planOrders(Function& function, Schedule& schedule) {
  if (!schedule.considers("reorder-trips")) return;
  const LoopWorks loops(function);
  std::optional<Room> room;
  for (const LoopWork& loop : loops.all()) {
    const Block* block = blockOfDots(loop);
    if (!block) continue;
    if (!room) room = roomOf(function, schedule);
    std::vector<Op*> best = bestOrder(*block, *room, schedule);
    if (best == orderOf(*block)) continue;
    schedule.plan.ofLoop(*loop.op).order = std::move(best);
    schedule.note(*loop.op, "its ops are reordered, so that more of them run under the dots");
  }
}

// A single warpgroup can only alternate with another block. That is worth a slot, unless the loop also stores: it then
// waits for memory. A barrier in the loop would wait for the group that is waiting for its turn.
void planTurns(Function& function, Schedule& schedule) {
  if (!rolesOf(function) || !schedule.considers("take-turns")) return;
  const LoopWorks loops(function);
  Op* holder = nullptr;  // the last loop that ends within a turn
  for (const LoopWork& loop : loops.all()) {
    const Block* block = blockOfDots(loop);
    if (!block) continue;
    const std::vector<Op*> order = orderOf(*block);
    const TripTime time(order, schedule.plan.warps, schedule.target);
    if (time.turns().empty()) continue;
    const bool streams = std::ranges::any_of(withNested(*loop.op), [](const Op* op) { return op->hasAny(Writes); });
    schedule.plan.needsSecondBlock = schedule.plan.warps == kWarpsPerGroup && !streams;
    if (time.needsOtherGroup()) continue;
    const auto waits = [&](const Op* op) { return waitsForOtherGroup(*op, *block); };
    if (schedule.plan.warps != 2 * kWarpsPerGroup || std::ranges::any_of(withNested(*loop.op), waits)) continue;
    schedule.plan.ofLoop(*loop.op).turns = time.turns();
    schedule.note(*loop.op, "two warpgroups take turns at the tensor cores");
    if (std::ranges::none_of(time.turns(), &Turn::spansTrips)) continue;
    if (holder) keepTurn(*holder, *loop.op, schedule.plan);
    holder = loop.op;
  }
}

}  // namespace tegula
