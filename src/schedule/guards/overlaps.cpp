#include "schedule/guards/overlaps.h"

#include <algorithm>

#include "analysis/reach.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

using Kind = Term::Kind;

std::string choiceOf(int a, int b) { return format("guard-overlaps:$0-$1", std::min(a, b), std::max(a, b)); }

bool readsLaunch(const Term& term) {
  return term.kind == Kind::Argument || term.kind == Kind::ProgramId || term.kind == Kind::NumPrograms;
}

int combine(LaunchPlan& plan, Kind kind, int a, int b) { return plan.addTerm({kind, a, b, 64}); }

}  // namespace

Overlaps::Overlaps(const Function& tile, ChoiceTest allows)
    : tile_(tile), ops_(tile.walk()), roots_(tile), allows_(std::move(allows)) {}

const Footprints& Overlaps::footprints() { return footprints_ ? *footprints_ : footprints_.emplace(tile_); }

std::span<const int> Overlaps::parametersOf(const Op& access) const { return parametersAt(access.origin); }

std::span<const int> Overlaps::parametersAt(int origin) const {
  if (origin == 0) return {};
  const Op& original = *ops_[origin - 1];
  const auto [isFar, isNew] = isFar_.try_emplace(origin);
  if (isNew) isFar->second = aimOf(original).isFar;
  return isFar->second ? std::span<const int>() : roots_.possibleParametersOf(pointerOf(original));
}

// Empty if a write may go anywhere.
std::span<const int> Overlaps::writtenParameters() const {
  if (written_) return *written_;
  std::set<int> all;
  for (int origin = 1; origin <= std::ssize(ops_); ++origin) {
    const Op& op = *ops_[origin - 1];
    if (op.is(Opcode::Asm) ? !writesMemory(op) : !changesMemory(op)) continue;
    if (op.is(Opcode::Asm) || parametersAt(origin).empty()) return written_.emplace();
    all.insert(parametersAt(origin).begin(), parametersAt(origin).end());
  }
  return written_.emplace(all.begin(), all.end());
}

bool Overlaps::canSeparate(std::span<const int> a, std::span<const int> b) const {
  for (const int first : a) {
    for (const int second : b) {
      if (first == second || !allows_(choiceOf(first, second))) return false;
    }
  }
  return !a.empty() && !b.empty();
}

bool Overlaps::separate(std::span<const int> a, std::span<const int> b) {
  if (!canSeparate(a, b)) return false;
  for (const int first : a) {
    for (const int second : b) separated_.insert(std::minmax(first, second));
  }
  return true;
}

bool Overlaps::canSeparate(const Op& a, const Op& b) const { return canSeparate(parametersOf(a), parametersOf(b)); }

bool Overlaps::separate(const Op& a, const Op& b) { return separate(parametersOf(a), parametersOf(b)); }

bool Overlaps::canSeparateFromWrites(const Op& access) const {
  return canSeparate(parametersOf(access), writtenParameters());
}

bool Overlaps::separateFromWrites(const Op& access) { return separate(parametersOf(access), writtenParameters()); }

bool Overlaps::hasRange(const Op& access) {
  return std::ranges::all_of(parametersOf(access), [&](int parameter) {
    const auto [known, isNew] = hasRange_.try_emplace(parameter);
    if (LaunchPlan trial; isNew) known->second = rangeOf(parameter, trial).has_value();
    return known->second;
  });
}

bool Overlaps::keepsElements(const Op& access, const Op* loop, bool isMasked, LaunchPlan* plan) {
  if (access.origin == 0 || (loop && loop->origin == 0)) return false;
  const auto holdsIn = [&](LaunchPlan& within, bool withMask) {
    return footprints().keepsElements(*ops_[access.origin - 1], loop ? ops_[loop->origin - 1] : nullptr, withMask,
                                      within);
  };
  LaunchPlan trial;
  if (holdsIn(trial, false)) {
    trial.removeUnusedTerms();
    if (std::ranges::none_of(trial.terms, readsLaunch) && trial.guardsHold({}, {1, 1, 1})) return true;
  }
  const std::string choice = format("guard-overlaps:$0", access.origin);
  if (!plan || !allows_(choice) || !holdsIn(*plan, isMasked)) return false;
  plan->attribute(choice);
  return true;
}

std::optional<Overlaps::Range> Overlaps::rangeOf(int parameter, LaunchPlan& plan) {
  const size_t guards = plan.guards.size();
  std::optional<int> all;
  for (const Op* op : ops_) {
    if (!op->hasAny(Reads | Writes) || std::ranges::count(roots_.possibleParametersOf(pointerOf(*op)), parameter) == 0)
      continue;
    const std::optional<int> bytes = footprints().bytesOf(*op, plan);
    all = all && bytes && all != bytes ? combine(plan, Kind::Between, *all, *bytes) : bytes;
    if (!all) break;
  }
  std::optional<int> proviso;
  for (const Guard& guard : std::span(plan.guards).subspan(guards))
    proviso = proviso ? combine(plan, Kind::Min, *proviso, guard.term) : guard.term;
  plan.guards.resize(guards);
  return all ? std::optional(Range{*all, proviso}) : std::nullopt;
}

// The least of two terms is not negative if neither is, and the greatest if either is not.
void Overlaps::addGuards(LaunchPlan& plan) {
  std::map<int, std::optional<Range>> ranges;
  for (const auto& [first, second] : separated_) {
    for (const int parameter : {first, second}) {
      if (!ranges.contains(parameter)) ranges[parameter] = rangeOf(parameter, plan);
    }
    int gap = plan.addTerm({Kind::Range, -1, -1, 64});
    if (const std::optional<Range> a = ranges[first], b = ranges[second]; a && b) {
      const int after = combine(plan, Kind::Sub, a->bytes, b->bytes),
                before = combine(plan, Kind::Sub, b->bytes, a->bytes);
      gap = combine(plan, Kind::Add, combine(plan, Kind::Max, after, before), gap);
      for (const std::optional<int>& proviso : {a->proviso, b->proviso})
        gap = proviso ? combine(plan, Kind::Min, gap, *proviso) : gap;
    }
    plan.guards.push_back({gap, choiceOf(first, second), first, second});
  }
}

Overlaps& Schedule::overlaps() {
  if (!knownOverlaps) knownOverlaps = std::make_shared<Overlaps>(*tile, allows);
  return *knownOverlaps;
}

void guardOverlaps(Function&, Schedule& schedule) { schedule.overlaps().addGuards(schedule.launch); }

}  // namespace tegula
