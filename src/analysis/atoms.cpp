#include "analysis/atoms.h"

#include <algorithm>

namespace tegula {

Polynomial Atoms::add(const Atom& atom) {
  const int number = int(std::ranges::find(atoms_, atom) - atoms_.begin());
  if (number == atoms_.size()) atoms_.push_back(atom);
  return Polynomial::ofAtom(number);
}

Polynomial Atoms::index(const Shape& shape, int axis) {
  return shape[axis] == 1 ? 0 : add({.kind = Atom::Kind::Index, .axis = axis, .extent = shape[axis]});
}

AtomTest Atoms::isIndex() const {
  return [this](int atom) { return atoms_[atom].kind == Atom::Kind::Index; };
}

bool Atoms::variesIn(const Op& loop, const Polynomial& polynomial) const {
  return polynomial.has([&](int number) {
    const Atom& atom = atoms_[number];
    if (atom.value) return loop.defines(*atom.value);
    return std::ranges::any_of(atom.operands, [&](const Polynomial& operand) { return variesIn(loop, operand); });
  });
}

Value* Atoms::asInt32(const Polynomial& polynomial) {
  const std::optional<int> number = withLoopIndices(polynomial).asAtom();
  if (!number || atoms_[*number].kind != Atom::Kind::Scalar) return nullptr;
  return atoms_[*number].value->type.dtype == DType::I32 ? atoms_[*number].value : nullptr;
}

// Inner loops come first, as their bounds may hold the trips of outer ones, which have lower numbers.
Polynomial Atoms::withLoopIndices(Polynomial polynomial) {
  for (int number = int(atoms_.size()); number-- > 0;) {
    const Atom& trip = atoms_[number];
    if (trip.kind != Atom::Kind::Trip) continue;
    Polynomial changed = polynomial;
    const Polynomial factor = changed.takeMultiples(Polynomial::ofAtom(number) * trip.operands[1]);
    if (factor.isZero()) continue;
    changed += factor * (scalar(trip.value) - trip.operands[0]);
    if (changed.size() <= polynomial.size()) polynomial = changed;
  }
  return polynomial;
}

}  // namespace tegula
