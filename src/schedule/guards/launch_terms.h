// Writes integer values of the IR as terms of a launch plan.
#pragma once

#include <functional>
#include <unordered_map>

#include "analysis/range.h"
#include "launch/plan.h"

namespace tegula {

class LaunchTerms {
 public:
  using Index = std::optional<int>;  // of a term; empty where there is none

  // Gives a term that equals a value which a counted loop carries, modulo its width.
  using CarriedTerms = std::function<Index(Value*)>;

  LaunchTerms(const Ranges& ranges, LaunchPlan& plan, CarriedTerms carried = {})
      : ranges_(ranges), plan_(plan), carried_(std::move(carried)) {}

  // Adds guards under which no element of `value` is ever negative. Fails if it depends on what only the kernel sees,
  // such as loaded or carried values; the plan may then hold useless terms and guards.
  bool requireNonNegative(const Value* value);

  // Empty for such a value. May add guards that the term rests on.
  Index termOf(const Value* value);

  // Equal terms are shared. An empty operand gives an empty result, which no guard takes.
  Index add(Term term);
  Index number(int64_t value, int bits) { return add({Term::Kind::Range, value, value, bits}); }
  Index combine(Term::Kind kind, Index a, Index b, int bits);
  bool guard(Index term);  // which has no choice yet: see LaunchPlan::attribute

 private:
  Index translate(const Value& value);
  Index translateOp(const Op& op);
  Index loopIndex(const Op& loop);
  Index provedRange(const Value& value);

  const Ranges& ranges_;
  LaunchPlan& plan_;
  CarriedTerms carried_;
  std::unordered_map<const Value*, Index> known_;
};

// A power of two that divides every value of the term.
int64_t divisorOfTerm(int term, const LaunchPlan& plan, const Function& function);

// Whether all programs of a launch see one value of this scalar, which its term gives exactly.
bool isKnownAtLaunch(const Value* value);

}  // namespace tegula
