// Polynomials with integer coefficients, over unknowns that are numbered and called atoms.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

namespace tegula {

// A product of atoms, in ascending order, with repeats.
using Monomial = std::vector<int>;
using AtomTest = std::function<bool(int)>;

// Coefficients wrap at 64 bits, as addresses do.
class Polynomial {
 public:
  Polynomial(int64_t number = 0) {
    add({}, number);
  }  // NOLINT(google-explicit-constructor): so that `p + 1` reads well
  Polynomial(const Monomial& atoms, int64_t coefficient) { add(atoms, coefficient); }
  static Polynomial ofAtom(int atom) { return {Monomial{atom}, 1}; }

  bool operator==(const Polynomial&) const = default;
  Polynomial& operator+=(const Polynomial& other);
  Polynomial& operator-=(const Polynomial& other) { return *this += other * -1; }
  Polynomial operator+(Polynomial other) const { return other += *this; }
  Polynomial operator-(const Polynomial& other) const { return *this + other * -1; }
  Polynomial operator-() const { return *this * -1; }
  Polynomial operator*(const Polynomial& other) const;

  const std::map<Monomial, int64_t>& terms() const { return terms_; }  // no coefficient is 0
  size_t size() const { return terms_.size(); }
  bool isZero() const { return terms_.empty(); }
  size_t degree() const;
  std::optional<int64_t> asNumber() const;
  std::optional<int> asAtom() const;
  bool hasNegativeTerm() const;

  // Whether some atom passes the test, and the terms that have such an atom.
  bool has(const AtomTest& test) const;
  Polynomial termsWith(const AtomTest& test) const;

  // Whether each term of `part` is a term of this, with the same coefficient.
  bool contains(const Polynomial& part) const;

  // Removes the multiples of `divisor` that it contains, and returns their quotient.
  Polynomial takeMultiples(const Polynomial& divisor);

  // Replaces all the listed atoms at once.
  Polynomial substitute(const std::map<int, Polynomial>& replacements) const;

  // The same sum, as products of the atoms that pass the test, each times a polynomial in the others.
  std::map<Monomial, Polynomial> collect(const AtomTest& test) const;

 private:
  void add(const Monomial& atoms, int64_t coefficient);

  std::map<Monomial, int64_t> terms_;
};

using Polynomials = std::vector<Polynomial>;

}  // namespace tegula
