// Asks L2 at once for all that a long elementwise program will load.
//
//   %a = load %p                prefetch %p
//   %b = load %q         =>     prefetch %q
//   (much arithmetic)           %a = load %p ...
//
// To save registers, ptxas sinks each load of such a program to just before its use. A thread then waits for DRAM
// several times in a row, with few other warps to fill the gaps. A prefetch takes no register, so it stays put.
#include <algorithm>
#include <unordered_set>

#include "schedule/common/queries.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

// Both for each thread. With less, ptxas keeps the loads together, or enough warps are resident.
constexpr int64_t kLeastBytes = 192, kLeastFloatOps = 768;

bool isPlainLoad(const Op* op) { return op->is(Opcode::Load) && op->type().isTile() && isRemovable(*op); }

bool isInLine(const Op* op) {
  return isPlainLoad(op) || (op->hasAll(Pure) && !op->hasAll(Scheduled) && op->regions().empty());
}

int64_t floatOpsOf(const Op& op) {
  const Type& type = op.type();
  const bool counts = op.hasAll(Pure | Elementwise) && type.isTile() && !type.isPointer && isFloat(type.dtype);
  return counts ? type.layout->registerCount() : 0;
}

Values placeOf(const Op& load) {
  const Values& operands = load.operands();
  return {operands.begin(), operands.begin() + std::min<int>(2, int(operands.size()))};
}

}  // namespace

void announceLoads(Function& function, Schedule& schedule) {
  const std::vector<Op*> ops = function.body().ops();
  const auto begin = std::ranges::find_if(ops, isPlainLoad);
  std::vector<Op*> stretch(begin, std::find_if_not(begin, ops.end(), isInLine));
  int64_t floatOps = 0, bytes = 0;
  for (const Op* op : stretch) floatOps += floatOpsOf(*op);
  if (floatOps < kLeastFloatOps) return;

  std::unordered_set<const Op*> late;  // the loads, and what waits for them
  const auto isLate = [&](const Value* value) { return late.contains(value->def()); };
  std::vector<Op*> loads;
  for (Op* op : stretch) {
    const bool isWide = op->get(attr::width) * op->type().elementBytes() == kWidestBytes;
    if (isPlainLoad(op) && isWide && std::ranges::none_of(placeOf(*op), isLate)) {
      loads.push_back(op);
      bytes += op->type().layout->registerCount() * int64_t(op->type().elementBytes());
    }
    if (isPlainLoad(op) || std::ranges::any_of(op->operands(), isLate)) late.insert(op);
  }
  if (bytes < kLeastBytes) return;

  Op& first = *stretch[0];
  for (Op* op : stretch) {
    if (!late.contains(op)) op->moveBefore(first);
  }
  for (const Op* load : loads) {
    Op& prefetch =
        Builder::before(first).op(Opcode::Prefetch, placeOf(*load), {},
                                  {{attr::axis, load->get(attr::axis)}, {attr::width, load->get(attr::width)}});
    prefetch.loc = load->loc;
    schedule.note(*load, "prefetched to L2");
  }
}

}  // namespace tegula
