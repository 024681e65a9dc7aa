// Marks as {read_only} the loads that follow a store, so that they need not wait for it and for all that it stores.
//
// Nothing else is gained by that path, since it has had no cache of its own since Volta. It takes a guard that no
// write of the launch overlaps what the load may read. The guard knows nothing of masks, and fails for a kernel that
// works in place, so it is only added where the plain variant would lose nothing else.
#include <algorithm>
#include <unordered_set>

#include "analysis/effects.h"
#include "schedule/launch_terms.h"
#include "schedule/passes.h"
#include "schedule/queries.h"

namespace tegula {
namespace {

constexpr size_t kMostGuards = 16;  // each launch evaluates them

using enum Term::Kind;

LaunchTerms::Index addressOf(LaunchTerms& terms, const Value* pointer) {
  const Op* op = pointer->def();
  if (!op) return pointer->block()->parent() ? std::nullopt : terms.add({Argument, pointer->index(), 0, 64});
  if (op->is(Opcode::Hint) || (op->hasAny(Rearranges) && !op->is(Opcode::Join)))
    return addressOf(terms, op->operand(0));
  if (!op->is(Opcode::AddPtr)) return std::nullopt;
  const auto base = addressOf(terms, op->operand(0)), offset = terms.termOf(op->operand(1));
  return terms.combine(Add, base, terms.combine(Mul, offset, terms.number(byteSize(pointer->type.dtype), 64), 64), 64);
}

// Not negative if all of `later` lies beyond all of `earlier`.
LaunchTerms::Index gapBetween(LaunchTerms& terms, const Value* earlier, const Value* later) {
  const auto size = terms.number(byteSize(earlier->type.dtype), 64);
  const auto end = terms.combine(Add, addressOf(terms, earlier), size, 64);
  return terms.combine(Sub, addressOf(terms, later), end, 64);
}

std::vector<Op*> loadsAfterStores(const std::vector<Op*>& ops) {
  std::vector<Op*> loads;
  std::unordered_set<const Block*> withStore;
  for (Op* op : ops) {
    if (op->is(Opcode::Store)) withStore.insert(op->block());
    const bool suits = op->is(Opcode::Load) && op->type().isTile() && isRemovable(*op) && op->textAttr("cache") != "cv";
    if (suits && withStore.contains(op->block())) loads.push_back(op);
  }
  return loads;
}

}  // namespace

void loadReadOnly(Function& function, Schedule& schedule) {
  LaunchPlan& plan = schedule.plan;
  const std::vector<Op*> ops = function.walk();
  const auto isObstacle = [](const Op* op) {
    return op->is(Opcode::Dot) || op->hasAny(Scheduled) || ordersMemory(*op);
  };
  if (!plan.guards.empty() || plan.dependentLaunch || std::ranges::any_of(ops, isObstacle)) return;
  const std::vector<Op*> loads = loadsAfterStores(ops);
  if (loads.empty()) return;
  std::vector<Op*> writes = ops;
  std::erase_if(writes, [](const Op* op) { return !op->hasAny(Writes); });

  const PointerRoots roots(function);
  const Ranges ranges(function);
  for (Op* load : loads) {
    LaunchPlan guarded = plan;
    LaunchTerms terms(ranges, guarded);
    const bool isApart = std::ranges::all_of(writes, [&](const Op* write) {
      const Value *read = pointerOf(*load), *written = pointerOf(*write);
      if (roots.mayShareArgument(read, written)) return false;
      const auto below = gapBetween(terms, read, written);
      return terms.guard(terms.combine(Max, below, gapBetween(terms, written, read), 64)) &&
             guarded.guards.size() <= kMostGuards;
    });
    if (!isApart) continue;
    plan = std::move(guarded);
    load->setAttr({"read_only", 1});
    schedule.note(*load, "loaded through the read-only path");
  }
}

}  // namespace tegula
