// Keeps loads in flight, through registers, in the loops that have no ring.
//
//   for i:                        %first = load address(0)
//     %x = load address(i)   =>   for i, %x = %first:
//     reduce %x                     %next = load address(i + 1), masked off if there is no such iteration
//                                   reduce %x
//                                   yield %next
//
// That pays where threads meet, at a reduction, a scan or a dot: no load could otherwise start before they all have.
// A loop in which they never meet only waits for its loads, so it is marked to be unrolled until those are enough.
#include <algorithm>
#include <numeric>

#include "analysis/dead_code.h"
#include "schedule/common/global_access.h"
#include "schedule/common/queries.h"
#include "schedule/order/early_loads.h"
#include "schedule/passes.h"
#include "support/bits.h"

namespace tegula {
namespace {

// All for each thread. The registers that a reduction takes beyond these would cost it more in resident warps.
constexpr int64_t kMostBytes = 96, kMostBytesBesideDot = 192;
constexpr int64_t kEnoughBytes = 64;
constexpr int64_t kMostCopies = 4, kMostOps = 160;  // of an unrolled body
constexpr size_t kLoadOperands = 3;

bool threadsMeetAt(const Op* op) {
  return op->is(Opcode::Reduce) || op->is(Opcode::Scan) || op->is(Opcode::ReadShared) || isDot(*op);
}

// Exchanges the load's axis with the last, along which narrow elements are packed to be carried.
Value* swapped(Builder builder, Value* tile, const Op& load) {
  const int64_t axis = load.get(attr::axis), last = tile->type.rank() - 1;
  if (axis == last) return tile;
  std::vector<int64_t> order(tile->type.rank());
  std::iota(order.begin(), order.end(), 0);
  Type type = tile->type;
  std::swap(order[axis], order[last]);
  std::swap(type.shape[axis], type.shape[last]);
  return builder.value(Opcode::Permute, {tile}, type, {{attr::order, order}});
}

class Prefetcher {
 public:
  Prefetcher(Op& loop, const EarlyLoads& early) : loop_(loop), early_(early) {}

  void run(Op& meeting) const {
    Builder outside = Builder::before(loop_), inside = Builder::before(ancestorIn(loop_.region(), meeting));
    const Values first = loadsOf(outside, early_.firstState(loop_));
    Values current{loop_.region().argument(0)};
    for (const int carried : early_.carried) current.push_back(Carried{loop_, size_t(carried)}.current());
    const Values next = loadsOf(inside, early_.nextState(loop_, inside, early_.cloneSlice(loop_, inside, current)));
    for (size_t i = 0; i < first.size(); ++i) {
      const Carried carried = addCarried(loop_, first[i]);
      loop_.region().yield().setOperand(carried.index, next[i]);
      early_.loads[i]->replaceWith(swapped(Builder::before(*early_.loads[i]), carried.current(), *early_.loads[i]));
    }
  }

 private:
  Values loadsOf(Builder& builder, const Values& state) const {
    Value* happens = isInRange(loop_, builder, state[0]);
    ValueMap map = early_.cloneSlice(loop_, builder, state);
    Values loaded;
    for (const Op* original : early_.loads) {
      Value* mask = builder.splat(happens, original->type().shape);
      if (Value* own = original->optionalOperand(arg::mask)) mask = builder.binary(Opcode::And, map(own), mask);
      Op& load = builder.clone(*original, map);
      load.optionalOperand(arg::mask) ? load.setOperand(arg::mask, mask) : load.addOperand(mask);
      loaded.push_back(swapped(builder, load.result(), load));
    }
    return loaded;
  }

  Op& loop_;
  const EarlyLoads& early_;
};

bool prefetchIn(Op& loop, Schedule& schedule, const Alignment& alignment) {
  const std::vector<Op*> inside = loop.region().walk();
  const bool hasDot = std::ranges::any_of(inside, [](Op* op) { return isDot(*op); });
  const bool onlyReads =
      std::ranges::none_of(inside, [](Op* op) { return op->hasAny(Writes) || op->hasAll(Reads | Scheduled); });
  if (hasDot ? schedule.target.hasAsyncCopy : !onlyReads) return false;

  int64_t bytes = 0;
  const auto fits = [&](const Op& load) {
    bytes += ceilDiv(load.type().size(), schedule.launch.threads) * load.type().elementBytes();
    return bytes <= (hasDot ? kMostBytesBesideDot : kMostBytes);
  };
  const EarlyLoads early = findEarlyLoads(loop, schedule.overlaps(), kLoadOperands, fits);
  if (early.loads.empty()) return false;
  const auto meeting = std::ranges::find_if(inside, threadsMeetAt);
  if (meeting == inside.end()) {
    const int64_t copies = std::min({kEnoughBytes / bytes, kMostCopies, kMostOps / std::ssize(inside)});
    if (copies > 1 && !loop.has(attr::unroll)) loop.set({attr::unroll, copies});
    return false;
  }
  // The slice also runs for an iteration that does not happen.
  if (!std::ranges::all_of(early.slice, [](const Op* op) { return op->hasAll(Pure) && op->regions().empty(); }))
    return false;
  for (Op* load : early.loads) GlobalAccess(*load, alignment).recordIn(*load);
  early.guardOverlaps(loop, schedule.overlaps());
  Prefetcher(loop, early).run(**meeting);
  schedule.note(loop, "loads run one iteration ahead, into registers");
  return true;
}

}  // namespace

void prefetchLoads(Function& function, Schedule& schedule) {
  std::vector<Op*> loops = function.walk();
  std::erase_if(loops, [&](const Op* op) { return !isInnermostFor(*op) || schedule.stagesOf(*op) < 2; });
  if (loops.empty() || rolesOf(function)) return;
  const Alignment alignment(function);
  bool changed = false;
  for (Op* loop : loops) changed |= prefetchIn(*loop, schedule, alignment);
  if (changed) removeDeadCode(function);
}

}  // namespace tegula
