#include "analysis/polynomial.h"

#include <algorithm>
#include <iterator>

namespace tegula {

void Polynomial::add(const Monomial& atoms, int64_t coefficient) {
  if (coefficient == 0) return;
  int64_t& sum = terms_[atoms];
  sum = int64_t(uint64_t(sum) + uint64_t(coefficient));
  if (sum == 0) terms_.erase(atoms);
}

Polynomial& Polynomial::operator+=(const Polynomial& other) {
  if (&other == this) return *this = *this * 2;
  for (const auto& [atoms, coefficient] : other.terms_) add(atoms, coefficient);
  return *this;
}

Polynomial Polynomial::operator*(const Polynomial& other) const {
  Polynomial product;
  for (const auto& [a, x] : terms_) {
    for (const auto& [b, y] : other.terms_) {
      Monomial atoms(a.size() + b.size());
      std::ranges::merge(a, b, atoms.begin());
      product.add(atoms, int64_t(uint64_t(x) * uint64_t(y)));
    }
  }
  return product;
}

size_t Polynomial::degree() const {
  size_t most = 0;
  for (const auto& term : terms_) most = std::max(most, term.first.size());
  return most;
}

std::optional<int64_t> Polynomial::asNumber() const {
  if (degree() > 0) return std::nullopt;
  return isZero() ? 0 : terms_.begin()->second;
}

std::optional<int> Polynomial::asAtom() const {
  if (size() != 1 || degree() != 1 || terms_.begin()->second != 1) return std::nullopt;
  return terms_.begin()->first[0];
}

bool Polynomial::hasNegativeTerm() const {
  return std::ranges::any_of(terms_, [](const auto& term) { return term.second < 0; });
}

bool Polynomial::has(const AtomTest& test) const {
  return std::ranges::any_of(terms_,
                             [&](const auto& term) { return std::ranges::any_of(term.first, std::cref(test)); });
}

Polynomial Polynomial::termsWith(const AtomTest& test) const {
  Polynomial part;
  for (const auto& [atoms, coefficient] : terms_) {
    if (std::ranges::any_of(atoms, std::cref(test))) part.add(atoms, coefficient);
  }
  return part;
}

bool Polynomial::contains(const Polynomial& part) const { return std::ranges::includes(terms_, part.terms_); }

Polynomial Polynomial::takeMultiples(const Polynomial& divisor) {
  Polynomial quotient;
  if (divisor.isZero()) return quotient;
  const auto& [lead, leadCoefficient] = *divisor.terms_.rbegin();
  for (const auto& [atoms, coefficient] : std::map(terms_)) {
    if (!std::ranges::includes(atoms, lead) || coefficient == INT64_MIN || coefficient % leadCoefficient != 0) continue;
    Monomial others;
    std::ranges::set_difference(atoms, lead, std::back_inserter(others));
    const Polynomial factor(others, coefficient / leadCoefficient), multiple = factor * divisor;
    if (!contains(multiple)) continue;
    *this -= multiple;
    quotient += factor;
  }
  return quotient;
}

Polynomial Polynomial::substitute(const std::map<int, Polynomial>& replacements) const {
  Polynomial sum;
  for (auto [replaced, product] : collect([&](int atom) { return replacements.contains(atom); })) {
    for (const int atom : replaced) product = product * replacements.at(atom);
    sum += product;
  }
  return sum;
}

std::map<Monomial, Polynomial> Polynomial::collect(const AtomTest& test) const {
  std::map<Monomial, Polynomial> groups;
  for (const auto& [atoms, coefficient] : terms_) {
    Monomial passing, others;
    for (const int atom : atoms) (test(atom) ? passing : others).push_back(atom);
    groups[passing].add(others, coefficient);
  }
  return groups;
}

}  // namespace tegula
