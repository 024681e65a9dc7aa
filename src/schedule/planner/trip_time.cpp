#include "schedule/planner/trip_time.h"

#include <algorithm>

#include "schedule/common/queries.h"

namespace tegula {
namespace {

bool isSpecialFunction(const Op& op) {
  using enum Opcode;
  constexpr Opcode kSpecial[] = {DivFast, DivExact, SqrtFast, SqrtExact, RsqrtFast, Exp2Fast, Log2Fast, Libdevice};
  return std::ranges::count(kSpecial, op.opcode) != 0;
}

// In this trip or, through a carried value, in the last.
bool readsResultOfDot(Op& op) {
  return std::ranges::any_of(withNested(op), [](const Op* inner) {
    return std::ranges::any_of(inner->operands(), [](const Value* operand) {
      const std::optional<Carried> carried = carriedAs(*operand);
      return (carried ? carried->next() : operand)->definedBy(Opcode::DotAsync) != nullptr;
    });
  });
}

}  // namespace

TripTime::TripTime(std::span<Op* const> order, int warps, const Target& target)
    : order_(order), groups_(warps / kWarpsPerGroup), target_(target) {
  findTurns();
}

// Each warp of a group has a quarter of the multiprocessor, which starts one instruction in a clock.
int64_t TripTime::clocksOf(const Op& op) const {
  if (op.is(Opcode::DotAsync)) {
    const Type& a = op.operand(arg::a)->type;
    return op.type().size() * a.shape.back() * a.elementBytes() / groups_ / target_.dotBytesPerClock;
  }
  int64_t clocks = op.is(Opcode::Reduce) || op.is(Opcode::Convert) ? target_.exchangeClocks : 0;
  for (const Block* region : op.hasAny(Control) ? op.regions() : std::vector<Block*>{}) {
    for (const Op* inner : region->ops()) clocks += clocksOf(*inner);
  }
  if (op.hasAny(Control | Rearranges) || op.operands().empty()) return clocks;
  const Type& tile = op.operands().back()->type;
  if (!tile.isTile()) return clocks;
  return clocks + tile.layout->registerCount() * (isSpecialFunction(op) ? target_.specialFunctionClocks : 1);
}

// A gap between two dots, or between the last and the next trip's first, ends a turn if it waits for a result and
// computes for longer than it takes to pass the turn on.
void TripTime::findTurns() {
  std::vector<size_t> dots;
  for (size_t i = 0; i < order_.size(); ++i) {
    if (order_[i]->is(Opcode::DotAsync)) dots.push_back(i);
  }
  for (size_t i = 0; i < dots.size(); ++i) {
    const size_t next = dots[(i + 1) % dots.size()];
    int64_t clocks = 0;
    bool waits = false;
    for (size_t at = (dots[i] + 1) % order_.size(); at != next; at = (at + 1) % order_.size()) {
      clocks += clocksOf(*order_[at]);
      waits |= readsResultOfDot(*order_[at]);
    }
    if (waits && clocks > target_.turnClocks) turns_.push_back({order_[next], order_[dots[i]]});
  }
  // So far each has the dot after its gap and the one before, which is the last of the turn before.
  for (size_t i = 1; i < turns_.size(); ++i) std::swap(turns_[i - 1].last, turns_[i].last);
}

// The second trip starts as all later ones do.
int64_t TripTime::alone() const {
  std::unordered_map<const Value*, int64_t> ready;
  int64_t now = 0, tensorCoresFree = 0, lastEnd = 0;
  for (int trip = 0; trip < 2; ++trip) {
    lastEnd = std::max(now, tensorCoresFree);
    for (Op* op : order_) {
      for (const Op* inner : withNested(*op)) {
        for (const Value* operand : inner->operands()) {
          const std::optional<Carried> carried = carriedAs(*operand);
          const auto known = ready.find(carried ? carried->next() : operand);
          if (known != ready.end() && !op->is(Opcode::DotAsync)) now = std::max(now, known->second);
        }
      }
      if (makesOperand(*op)) now = std::max(now, tensorCoresFree + target_.dotLatencyClocks);
      if (op->is(Opcode::DotAsync)) {
        tensorCoresFree = std::max(now, tensorCoresFree) + clocksOf(*op);
        ready[op->result()] = tensorCoresFree + target_.dotLatencyClocks;
      } else {
        now += clocksOf(*op);
      }
    }
  }
  return std::max(now, tensorCoresFree) - lastEnd;
}

bool TripTime::needsOtherGroup() const {
  int64_t busy = 0, taken = 0;
  for (const Op* op : order_) {
    if (!op->is(Opcode::DotAsync)) continue;
    busy += clocksOf(*op);
    taken += std::max(clocksOf(*op), stepsOf(*op) * target_.dotStepClocks);
  }
  return 2 * (taken - busy) > busy;
}

// No order gets past the time that the tensor cores, or L2, take to serve all.
int64_t TripTime::period(int blocks) const {
  int64_t dots = 0, bytes = 0;
  for (const Op* op : order_) {
    if (op->is(Opcode::DotAsync)) dots += clocksOf(*op);
    if (!op->is(Opcode::RingWait)) continue;
    for (const Value* buffer : op->operands()) bytes += slotBytes(*buffer);
  }
  return std::max({alone(), blocks * groups_ * dots, blocks * bytes / target_.l2BytesPerClock});
}

}  // namespace tegula
