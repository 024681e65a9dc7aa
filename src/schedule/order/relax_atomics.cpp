// Marks {quiet} the atomics that tell their program nothing, and takes from those an acquire that nothing needs.
//
// An acquire orders the program's later accesses after another's release only if it reads what that release wrote. A
// program that drops the result cannot tell whether it did, unless it learns of the other's progress in some further
// way, as in "spin on a volatile load, then acquire". Updates that commute leave no trace of their order in memory
// either. So where no op of the kernel could learn such a thing, the atomic might as well have come first, with nothing
// to acquire from another kernel. It still acquires where a later load may read what this kernel writes.
//
// The release is another matter, since another stream may be watching the atomic's target: see releases.h.
#include <algorithm>

#include "analysis/reach.h"
#include "schedule/common/queries.h"
#include "schedule/order/global_order.h"
#include "schedule/order/waits.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

// Even a plain load can end a spin, if an atomic beside it keeps it fresh.
bool maySpinBesideAtomic(const Op& loop) {
  const auto isReloaded = [&](const Op* op) { return op->is(Opcode::Load) && loop.contains(*op); };
  const auto acquiresIn = [](const Block* region) {
    return std::ranges::any_of(region->walk(), [](const Op* op) { return acquires(*op); });
  };
  return std::ranges::any_of(loop.regions(), acquiresIn) &&
         std::ranges::any_of(dependenciesOf(conditionsOf(loop)), isReloaded);
}

bool mayLearnOfOthers(const Op* op) {
  if (op->is(Opcode::Asm)) return !isRemovable(*op) || readsMemory(*op);
  if (op->is(Opcode::While)) return maySpinBesideAtomic(*op);
  return op->hasAny(Reads) && !isRemovable(*op) && std::ranges::any_of(op->results(), &Value::isUsed);
}

bool mayBeQuiet(const Op* op) {
  return op->is(Opcode::Atomic) && changesMemory(*op) && !commutingKind(*op).empty() &&
         op->get(attr::ordering) != "relaxed" && op->get(attr::scope) == "gpu";
}

struct Relaxation {
  std::vector<Op*> quiet, withoutAcquire;
  std::vector<const Op*> loadsApart;  // from all the kernel's writes
};

Relaxation chooseRelaxation(const Function& function, Schedule& schedule) {
  const std::vector<Op*> ops = function.walk();
  if (schedule.launch.waits || std::ranges::none_of(ops, mayBeQuiet) || std::ranges::any_of(ops, mayLearnOfOthers))
    return {};
  // Within a loop, each op may follow each other. So the ops of an outermost loop count as being in one place.
  std::vector<std::vector<Op*>> places;
  for (const Op* loop = nullptr; Op * op : ops) {
    if (!loop || !loop->contains(*op)) {
      places.emplace_back();
      loop = isLoop(*op) ? op : nullptr;
    }
    places.back().push_back(op);
  }
  Relaxation chosen;
  std::vector<const Op*> loadsApart;
  bool mayReadWritten = false;
  for (auto place = places.rbegin(); place != places.rend(); ++place) {
    for (const Op* op : *place) {
      if (!op->is(Opcode::Load)) continue;
      schedule.overlaps().canSeparateFromWrites(*op) ? loadsApart.push_back(op) : void(mayReadWritten = true);
    }
    for (Op* op : *place) {
      if (!mayBeQuiet(op)) continue;
      chosen.quiet.push_back(op);
      if (!acquires(*op)) continue;
      if (!mayReadWritten) chosen.withoutAcquire.push_back(op);
      chosen.loadsApart.insert(chosen.loadsApart.end(), loadsApart.begin(), loadsApart.end());
      loadsApart.clear();
    }
  }
  return chosen;
}

}  // namespace

void relaxAtomics(Function& function, Schedule& schedule) {
  const Relaxation chosen = chooseRelaxation(function, schedule);
  for (const Op* load : chosen.loadsApart) schedule.overlaps().separateFromWrites(*load);
  for (Op* atomic : chosen.quiet) atomic->set({attr::quiet, 1});
  for (Op* atomic : chosen.withoutAcquire) {
    if (!releases(*atomic)) atomic->remove(attr::quiet);
    atomic->set({attr::ordering, std::string(releases(*atomic) ? "release" : "relaxed")});
    schedule.note(*atomic, "it acquires nothing, since nothing could tell");
  }
}

}  // namespace tegula
