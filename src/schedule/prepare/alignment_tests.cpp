// A copy of the kernel has a hint on each loaded scalar that an access depends on. The hints are weakened one by one,
// for as long as no access narrows, so that a test asks for no more than is of use.
#include "schedule/prepare/alignment_tests.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "analysis/effects.h"
#include "schedule/common/global_access.h"
#include "schedule/common/queries.h"

namespace tegula {
namespace {

constexpr size_t kMostScalars = 16;  // each takes a few analyses of the kernel

bool holds(Op& op, bool (*test)(const Op&)) {
  return std::ranges::any_of(withNested(op), [&](const Op* inner) { return test(*inner); });
}

// Whether the op could name the value.
bool dominates(const Value& value, const Op& op) {
  const Op* holder = &op;
  while (holder && holder->block() != value.block()) holder = holder->parent();
  return holder && precedes(*value.def(), *holder);
}

// A test for every trip of an innermost loop would keep its loads from running ahead.
bool isTestable(const Op& op) {
  if (!op.is(Opcode::Load) || !op.type().isScalar() || !isRemovable(op)) return false;
  if (!op.type().isPointer && (!isInteger(op.type().dtype) || bitWidth(op.type().dtype) < 32)) return false;
  const Op* loop = loopAround(op);
  return !loop || std::ranges::any_of(loop->regions().back()->walk(), [](const Op* inner) { return isLoop(*inner); });
}

// Whether it becomes an address or a stride. Allocators align those, while a length or a start is as likely to be odd.
bool placesArray(const Value* loaded) {
  std::unordered_set<const Value*> seen{loaded};
  for (std::vector pending{loaded}; !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    if (value->type.isPointer) return true;
    for (const Op* user : value->users()) {
      if (user->is(Opcode::Mul) && user->type().isTile()) return true;
      const bool isScalar = user->hasAll(Pure | Elementwise) && !user->is(Opcode::AddPtr) && user->type().isScalar();
      const bool follows = isScalar || user->is(Opcode::Splat) || user->is(Opcode::Broadcast);
      if (follows && seen.insert(user->result()).second) pending.push_back(user->result());
    }
  }
  return false;
}

// Where all of a tile's strides are loaded: K for an operand of a dot, as in a layer's weights, and else the last.
int likelyContiguousAxis(const Op& access) {
  const int rank = pointerOf(access)->type.rank();
  if (!access.is(Opcode::Load) || rank != 2) return rank - 1;
  bool isTransposed = false;
  for (const Value* tile = access.result(); tile->users().size() == 1; tile = tile->users()[0]->result()) {
    const Op& user = *tile->users()[0];
    if (user.is(Opcode::Dot) && user.operand(arg::acc) != tile)
      return (user.operand(arg::b) == tile) == isTransposed ? 1 : 0;
    if (!user.is(Opcode::Permute) && !user.hasAll(Pure | Elementwise)) break;
    isTransposed ^= user.is(Opcode::Permute) && user.get(attr::order)[0] == 1;
  }
  return 1;
}

class Trial {
 public:
  Trial(const Function& function, const std::vector<Op*>& loads, const std::vector<Op*>& accesses)
      : copy_(clone(function)) {
    std::unordered_map<const Op*, Op*> copies;
    const std::vector<Op*> copied = copy_->walk();
    for (size_t i = 0; const Op* op : function.walk()) copies[op] = copied[i++];
    for (const Op* access : accesses) accesses_.push_back(copies[access]);
    for (const Op* load : loads) {
      Value* scalar = copies[load]->result();
      Builder b = Builder::afterDefinition(*scalar);
      Value* one = scalar->type.isPointer ? nullptr : b.constant(scalar->type, 1);
      Op& hint = b.op(Opcode::Hint, {}, {scalar->type});
      scalar->replaceWith(hint.result());
      hint.addOperand(scalar);
      hints_.push_back({&hint, scalar, one});
    }
  }

  // Of each access, where each loaded scalar has its divisor.
  std::vector<int> widths(const std::vector<int64_t>& divisors) const {
    const Alignment alignment = assuming(divisors);
    std::vector<int> widths;
    for (const Op* access : accesses_) widths.push_back(GlobalAccess(*access, alignment).width());
    return widths;
  }

  // How many accesses have no contiguous axis, and how many have their likely one.
  std::pair<int, int> countRuns(const std::vector<int64_t>& divisors) const {
    const Alignment alignment = assuming(divisors);
    std::pair<int, int> counts;
    for (const Op* access : accesses_) {
      const int axis = GlobalAccess(*access, alignment).axis();
      const bool hasRuns = alignment.along(pointerOf(*access), axis).mostlyContiguous > 1;
      counts.first += !hasRuns;
      counts.second += hasRuns && axis == likelyContiguousAxis(*access);
    }
    return counts;
  }

 private:
  struct Hint {
    Op* op;
    Value *scalar, *one;
  };

  Alignment assuming(const std::vector<int64_t>& divisors) const {
    for (size_t i = 0; const auto& [hint, scalar, one] : hints_) {
      const int64_t divisor = divisors[i++];
      hint->setOperand(0, divisor == LoadedFact::kIsOne ? one : scalar);
      hint->set({attr::multipleOf, std::vector{std::max<int64_t>(divisor, 1)}});
    }
    return Alignment(*copy_);
  }

  const std::unique_ptr<Function> copy_;
  std::vector<Op*> accesses_;
  std::vector<Hint> hints_;
};

// The most that is worth hoping for: all is aligned, and a stride is 1 where an access would else have no such axis.
std::vector<int64_t> bestCase(const Trial& trial, const std::vector<Op*>& loads) {
  std::vector<int64_t> divisors(loads.size(), kWidestBytes);
  std::pair<int, int> runs = trial.countRuns(divisors);
  for (size_t i = 0; i < loads.size() && runs.first > 0; ++i) {
    if (loads[i]->type().isPointer || !placesArray(loads[i]->result())) continue;
    divisors[i] = LoadedFact::kIsOne;
    const std::pair<int, int> then = trial.countRuns(divisors);
    const bool gains = then.first < runs.first && then.second > runs.second;
    gains ? void(runs = then) : void(divisors[i] = kWidestBytes);
  }
  return divisors;
}

// For each access, what its greatest width rests on.
std::vector<std::vector<LoadedFact>> findNeeds(const Function& function, const std::vector<Op*>& loads,
                                               const std::vector<Op*>& accesses) {
  const Trial trial(function, loads, accesses);
  std::vector<std::vector<LoadedFact>> needs(accesses.size());
  std::vector<int64_t> divisors = bestCase(trial, loads);
  const std::vector<int> widest = trial.widths(divisors);
  if (trial.widths(std::vector<int64_t>(loads.size(), 1)) == widest) return needs;
  const auto widthsWith = [&](size_t load, int64_t divisor) {
    std::vector<int64_t> weaker = divisors;
    weaker[load] = divisor;
    return trial.widths(weaker);
  };
  for (size_t i = loads.size(); i-- > 0;) {
    if (widthsWith(i, 1) == widest) divisors[i] = 1;
    while (divisors[i] > 2 && widthsWith(i, divisors[i] / 2) == widest) divisors[i] /= 2;
  }
  for (size_t i = 0; i < loads.size(); ++i) {
    const std::vector<int> without = divisors[i] != 1 ? widthsWith(i, 1) : widest;
    for (size_t access = 0; access < accesses.size(); ++access) {
      if (without[access] < widest[access]) needs[access].push_back({loads[i]->result(), divisors[i]});
    }
  }
  return needs;
}

// Two copies of a sum could add in different orders. A producer waits for the launch before only outside all branches.
bool mayBeCopied(Op& op) { return !op.is(Opcode::AwaitLaunch) && !holds(op, roundsAsItCombines); }

// The outermost op that is or holds the access, and runs once all the scalars are loaded. Null if there is none.
Op* holderOf(Op& access, const std::vector<LoadedFact>& facts) {
  const auto loadsOne = [&](const Op& op) {
    return std::ranges::any_of(facts, [&](const LoadedFact& fact) { return op.defines(*fact.scalar); });
  };
  if (!std::ranges::all_of(facts, [&](const LoadedFact& fact) { return dominates(*fact.scalar, access); }))
    return nullptr;
  Op* holder = &access;
  while (holder->parent() && !loadsOne(*holder->parent())) holder = holder->parent();
  return mayBeCopied(*holder) ? holder : nullptr;
}

// Takes the holder in if it follows in the same block, and needs nothing that is loaded on the way there.
bool extend(AlignmentTest& test, Op& holder, const std::vector<LoadedFact>& facts) {
  const auto isKnown = [&](const LoadedFact& fact) { return dominates(*fact.scalar, *test.first); };
  if (holder.block() != test.first->block() || !std::ranges::all_of(facts, isKnown)) return false;
  for (Op* op = test.last; op != &holder; op = op->next()) {
    if (!mayBeCopied(*op)) return false;
  }
  test.last = &holder;
  for (const LoadedFact& fact : facts) {
    if (std::ranges::count(test.facts, fact) == 0) test.facts.push_back(fact);
  }
  return true;
}

bool covers(const AlignmentTest& test, const Op& inner) {
  for (const Op* op = test.first; op != test.last->next(); op = op->next()) {
    if (op->contains(inner)) return true;
  }
  return false;
}

// Of two that would nest, the earlier stays.
void add(std::vector<AlignmentTest>& tests, Op& holder, const std::vector<LoadedFact>& facts) {
  if (!tests.empty()) {
    AlignmentTest& latest = tests.back();
    if (holder.contains(*latest.first) && &holder != latest.first) return;
    if (extend(latest, holder, facts) || covers(latest, holder)) return;
  }
  tests.push_back({&holder, &holder, facts});
}

}  // namespace

std::vector<AlignmentTest> findAlignmentTests(const Function& function) {
  const std::vector<Op*> ops = function.walk();
  const auto isWork = [](const Op* op) { return isLoop(*op) || op->is(Opcode::Dot); };
  const auto isPlacing = [](const Op* op) { return isTestable(*op) && placesArray(op->result()); };
  if (std::ranges::none_of(ops, isWork) || std::ranges::none_of(ops, isPlacing)) return {};
  if (std::ranges::any_of(ops, [](const Op* op) { return op->has(attr::rowPart); })) return {};  // wide at any address

  std::vector<Op*> accesses, loads;
  Values inputs;
  for (Op* op : ops) {
    if (!op->hasAny(Reads | Writes) || !pointerOf(*op)->type.isTile() || op->has(attr::descriptor)) continue;
    accesses.push_back(op);
    inputs.push_back(pointerOf(*op));
    if (maskOf(*op)) inputs.push_back(maskOf(*op));
  }
  const std::vector<Op*> sources = dependenciesOf(inputs);
  const std::unordered_set<const Op*> isSource(sources.begin(), sources.end());
  std::ranges::copy_if(ops, std::back_inserter(loads), [&](const Op* op) {
    return isSource.contains(op) && isTestable(*op) && !dependsOnThread(op->results());
  });
  std::ranges::stable_partition(loads, isPlacing);  // the last are the first to go
  loads.resize(std::min(loads.size(), kMostScalars));

  const std::vector<std::vector<LoadedFact>> needs = findNeeds(function, loads, accesses);
  const auto places = [](const LoadedFact& fact) { return placesArray(fact.scalar); };
  if (std::ranges::none_of(needs, [&](const auto& facts) { return std::ranges::any_of(facts, places); })) return {};

  std::vector<AlignmentTest> tests;
  for (size_t i = 0; i < accesses.size(); ++i) {
    // The columns of a matrix tend to be as aligned as its rows. A lone row may start and end anywhere.
    const Shape& shape = pointerOf(*accesses[i])->type.shape;
    const bool isMatrix = std::ranges::max(shape) < elementCount(shape);
    const bool isLikely = isMatrix ? !needs[i].empty() : std::ranges::any_of(needs[i], places);
    Op* holder = isLikely ? holderOf(*accesses[i], needs[i]) : nullptr;
    if (holder) add(tests, *holder, needs[i]);
  }
  return tests;
}

}  // namespace tegula
