// Marks as {read_only} the loads that follow a store, so that they need not wait for it and for all that it stores.
//
// Nothing else is gained by that path, since it has had no cache of its own since Volta. It takes guards that no write
// of the launch overlaps what the load may read, so it is only for ranges that a launch can tell quickly.
#include <algorithm>
#include <unordered_set>

#include "schedule/guards/overlaps.h"
#include "schedule/order/waits.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

// Each launch evaluates the guards, and for those the range of every access.
constexpr size_t kMostGuards = 16;
constexpr int kMostAccesses = 64;

std::vector<Op*> loadsAfterStores(const std::vector<Op*>& ops) {
  std::vector<Op*> loads;
  std::unordered_set<const Block*> withStore;
  for (Op* op : ops) {
    if (op->is(Opcode::Store)) withStore.insert(op->block());
    if (op->is(Opcode::Load) && op->type().isTile() && withStore.contains(op->block())) loads.push_back(op);
  }
  return loads;
}

}  // namespace

void loadReadOnly(Function& function, Schedule& schedule) {
  const std::vector<Op*> ops = function.walk();
  const auto isObstacle = [](const Op* op) {
    return op->is(Opcode::Dot) || op->hasAny(Scheduled) || ordersMemory(*op);
  };
  if (schedule.launch.dependentLaunch || std::ranges::any_of(ops, isObstacle)) return;
  if (std::ranges::count_if(ops, [](const Op* op) { return op->hasAny(Reads | Writes); }) > kMostAccesses) return;
  std::vector<Op*> writes = ops;
  std::erase_if(writes, [](const Op* op) { return !op->hasAny(Writes); });

  for (Op* load : loadsAfterStores(ops)) {
    Overlaps& overlaps = schedule.overlaps();
    const auto isApart = [&](const Op* write) {
      return overlaps.canSeparate(*load, *write) && overlaps.hasRange(*write);
    };
    if (overlaps.guardCount() >= kMostGuards) return;
    if (!std::ranges::all_of(writes, isApart) || !overlaps.hasRange(*load)) continue;
    for (const Op* write : writes) overlaps.separate(*load, *write);
    load->set({attr::readOnly, 1});
    schedule.note(*load, "loaded through the read-only path");
  }
}

}  // namespace tegula
