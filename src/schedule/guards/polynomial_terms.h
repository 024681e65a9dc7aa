// What a launch can tell about polynomials: their terms, and guards on their ranges and divisors.
#pragma once

#include "analysis/alignment.h"
#include "analysis/tile_forms.h"
#include "schedule/guards/launch_terms.h"

namespace tegula {

class PolynomialTerms {
 public:
  PolynomialTerms(Forms& forms, const Ranges& ranges, const Alignment& alignment, LaunchPlan& plan);
  PolynomialTerms(const PolynomialTerms&) = delete;

  // An atom is fixed if it has one value in a launch, which the launcher knows. It is hidden if the launcher does not
  // even know its range.
  AtomTest isFixed();
  AtomTest varies();
  AtomTest isHidden();

  // A power of two that is proved or promised to divide it.
  int64_t divisorOf(const Polynomial& polynomial) const;
  int64_t divisorOfBase(const Value* pointer) const { return alignment_.along(pointer, 0).multipleOf; }

  // Whether the types of its atoms alone keep it within kComparedBits.
  bool fitsComparison(const Polynomial& polynomial);

  // Its range. Nothing in it may be hidden.
  int termOf(const Polynomial& polynomial);
  int combine(Term::Kind kind, int a, int b) { return *terms_.combine(kind, a, b, 64); }

  // Each of these proves or guards a fact. It fails where no launch could tell, or none is likely to pass.
  bool requireNonNegative(const Polynomial& polynomial);
  bool requireFit(const Polynomial& polynomial, DType dtype);
  bool requireAligned(const Polynomial& bytes);  // to kMapAlignment

 private:
  enum class Knowledge { Fixed, Bounded, Hidden };

  Knowledge knowledgeOf(int atom);
  Knowledge classify(const Atom& atom);
  bool advancesEvenly(Value* carried);
  int64_t divisorOfAtom(const Atom& atom) const;
  int64_t divisorOfTerms(const Polynomial& polynomial) const;
  std::optional<Interval> staticRange(const Polynomial& polynomial) const;
  int termOfAtom(int atom);
  int termOfSum(const Polynomial& polynomial);
  int times(const Monomial& atoms, std::optional<int> factor);

  Forms& forms_;
  const Ranges& ranges_;
  const Alignment& alignment_;
  LaunchTerms terms_;
  std::map<int, Knowledge> knowledge_;
};

}  // namespace tegula
