// Writes integers, pointers and masks as polynomials in a tile's indices, scalars and the trips of loops.
//
// An integer of w bits equals its polynomial modulo 2^w, however its sums and products wrap. Only where one is widened,
// compared or added to a pointer must the two be equal outright, and each such place leaves a `Fit` to be checked.
#pragma once

#include <unordered_map>

#include "analysis/atoms.h"

namespace tegula {

// Thrown where something has no such form. Both texts are for users.
struct Obstacle {
  std::string reason, advice = "see docs/windows.md for what TMA needs";
};

inline constexpr const char* kMaskAdvice = "write the mask as bounds on single axes, such as (m < M) & (k < K)";
inline constexpr const char* kSpacingAdvice = "write the indices as an origin plus tl.arange times a stride";

// The value of a `Fit`, and the same in the indices of a tile that is computed from it.
struct Reliance {
  Polynomial fit;
  std::optional<Polynomial> placed;  // unless a reshape has mixed them up
  bool operator==(const Reliance&) const = default;
};

struct Form {
  Polynomial value;       // of an integer; or of a pointer, the bytes after `base`
  Value* base = nullptr;  // a pointer with one element: see Forms::Bases

  // A mask is true where all of `bounds` are negative and all of `conditions`, which have one element, are true.
  Polynomials bounds;
  Values conditions;

  // The form is right for the elements where all of these are negative: where no `%` wraps and no clamp bites.
  Polynomials provisos;

  std::vector<Reliance> reliances;
};

// The forms are right only if `value` always lies within the range of `dtype`. For 64 bits, that is of kComparedBits.
struct Fit {
  Polynomial value;
  DType dtype;
  bool mayBeMeant = false;  // programs wrap such a number on purpose
};

// The user's word that `value` is a multiple of `divisor`.
struct Promise {
  Polynomial value;
  int64_t divisor;
};

class Forms {
 public:
  // What a pointer's form may start from. Any is also one that is loaded, promised to be aligned, or else opaque.
  enum class Bases { Parameters, Any };

  // A narrow scalar that is kept whole is an atom, and so needs no Fit. But nothing is known of its parts.
  enum class Scalars { Expanded, Whole };

  explicit Forms(Bases bases = Bases::Parameters, Scalars scalars = Scalars::Expanded)
      : bases_(bases), scalars_(scalars) {}

  // An integer with one element always has a form, if only as an atom. For others this may throw an Obstacle.
  Form of(Value* value);

  // What the forms found so far rest on, and the hints that they passed.
  const std::vector<Fit>& fits() const { return found_.fits; }
  const std::vector<Promise>& promises() const { return found_.promises; }

  Atoms atoms;

 private:
  struct Found {
    std::unordered_map<const Value*, Form> forms;
    std::vector<Fit> fits;
    std::vector<Promise> promises;
  };

  Form derive(Value* value);
  Form opaque(Value* value);
  Form exactly(Value* value, bool mayBeMeant = false);
  Form ofBound(Value* value, Value* other);
  Form ofArithmetic(const Op& op);
  Form ofCast(const Op& op);
  Form ofHint(const Op& op);
  Form ofUnwrapped(const Op& op);
  Form ofMask(Value* mask, bool isNegated);
  Form ofCarried(Value* value, Op& loop, size_t index);
  Polynomial tripOf(const Op& loop);
  Polynomial tripCountOf(const Op& loop);
  void rearrangeReliances(const Op& op, Form& form);
  Polynomial rearrange(const Op& op, const Polynomial& polynomial);
  Polynomial reshape(const Shape& from, const Shape& to, Polynomial polynomial);

  Bases bases_;
  Scalars scalars_;
  Found found_;
  int depth_ = 0, visits_ = 0;
};

}  // namespace tegula
