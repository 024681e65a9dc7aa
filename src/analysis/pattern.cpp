#include "analysis/pattern.h"

#include <algorithm>

#include "support/bits.h"

namespace tegula {
namespace {

// Blocks stay small enough that sums of steps cannot overflow.
constexpr int kMaxBlockBits = 40;

int zerosOf(uint64_t bits) { return std::countr_zero(bits); }
bool isSmall(const Step& step, int bits) { return step.size > -(int64_t(1) << bits) && step.size < int64_t(1) << bits; }

// The known low bits that all elements share.
int sharedBits(const Pattern& a) {
  int known = a.knownBits;
  for (const Step& step : a.steps) known = step.isProved() ? std::min(known, zerosOf(step.size)) : known;
  return known;
}

// Whether the low `bits` bits never carry into, or borrow from, the others.
bool splitsAt(const Pattern& a, int bits) {
  if (bits > std::min(a.knownBits, kMaxBlockBits)) return false;
  auto least = int64_t(a.residue & lowMask(bits));
  int64_t most = least;
  for (const Step& step : a.steps) {
    if (!step.isProved() || zerosOf(step.size) >= bits) continue;
    if (!isSmall(step, bits)) return false;
    (step.size < 0 ? least : most) += step.size;
  }
  return least >= 0 && most < int64_t(1) << bits;
}

// The sign bit stays above the split, so that order within a block is the same for signed and unsigned numbers.
int highestSplit(const Pattern& a, int limit) {
  int bits = std::min({limit, a.knownBits, a.width - 1, kMaxBlockBits});
  while (bits > 0 && !splitsAt(a, bits)) --bits;
  return bits;
}

}  // namespace

void Pattern::setBase(int known, uint64_t newResidue) {
  knownBits = std::clamp(known, 0, width);
  residue = newResidue & lowMask(knownBits);
  for (Step& step : steps) step.size = step.certainty == Step::Unknown ? 0 : signExtend(step.size, width);
}

void Pattern::doubt(size_t bit, Step::Certainty atMost) {
  Step& step = steps[bit];
  if (step.certainty <= atMost) return;
  if (step.isProved()) {
    knownBits = std::min(knownBits, zerosOf(step.size));
    residue &= lowMask(knownBits);
  }
  step = {atMost, atMost == Step::Unknown ? 0 : step.size};
}

bool Pattern::isConstant() const { return knownBits == width && std::ranges::all_of(steps, &Step::isFlat); }
int Pattern::lowZeros() const { return std::min(sharedBits(*this), zerosOf(residue)); }
int Pattern::lowOnes() const { return std::min(sharedBits(*this), zerosOf(~residue)); }

uint32_t Pattern::flatBits(int ignored) const {
  const int split = steps.empty() ? 0 : highestSplit(*this, ignored);
  uint32_t flat = 0;
  for (size_t bit = 0; bit < steps.size(); ++bit) {
    if (steps[bit].isProved() && isSmall(steps[bit], split)) flat |= 1u << bit;
  }
  return flat;
}

Pattern flatPattern(int width, size_t indexBits, uint32_t flatBits) {
  Pattern pattern{width, std::vector<Step>(indexBits)};
  for (size_t bit = 0; bit < indexBits; ++bit) {
    if ((flatBits >> bit & 1) != 0) pattern.steps[bit].certainty = Step::Proved;
  }
  return pattern;
}

Pattern meet(Pattern a, Pattern b) {
  for (size_t bit = 0; bit < a.steps.size(); ++bit) {
    const Step first = a.steps[bit], second = b.steps[bit];
    const auto certainty = first.size == second.size ? std::min(first.certainty, second.certainty) : Step::Unknown;
    a.doubt(bit, certainty);
    b.doubt(bit, certainty);
  }
  a.setBase(std::min({a.knownBits, b.knownBits, zerosOf(a.residue ^ b.residue)}), a.residue);
  return a;
}

Pattern add(Pattern a, Pattern b) {
  for (size_t bit = 0; bit < a.steps.size(); ++bit) {
    const auto certainty = std::min(a.steps[bit].certainty, b.steps[bit].certainty);
    a.doubt(bit, certainty);
    b.doubt(bit, certainty);
    a.steps[bit].size = int64_t(uint64_t(a.steps[bit].size) + uint64_t(b.steps[bit].size));
  }
  a.setBase(std::min(a.knownBits, b.knownBits), a.residue + b.residue);
  return a;
}

Pattern scale(Pattern a, uint64_t factor) {
  for (Step& step : a.steps) step.size = int64_t(uint64_t(step.size) * factor);
  a.setBase(a.knownBits + zerosOf(factor), a.residue * factor);
  return a;
}

// (r + 2^j x)(s + 2^k y) = r s + 2^k r y + 2^j s x + 2^(j+k) x y
Pattern multiply(const Pattern& a, const Pattern& b) {
  if (b.isConstant()) return scale(a, b.residue);
  if (a.isConstant()) return scale(b, a.residue);
  Pattern product = flatPattern(a.width, a.steps.size(), a.flatBits() & b.flatBits());
  product.setBase(std::min(a.lowZeros() + sharedBits(b), b.lowZeros() + sharedBits(a)), a.residue * b.residue);
  return product;
}

Pattern confine(Pattern a, int bits, Step::Certainty others) {
  const int split = a.steps.empty() ? 0 : highestSplit(a, bits);
  for (size_t bit = 0; bit < a.steps.size(); ++bit) {
    if (!a.steps[bit].isProved() || !isSmall(a.steps[bit], split)) a.doubt(bit, others);
  }
  return a;
}

Pattern keepLowBits(Pattern a, int bits) {
  if (bits >= a.width) return a;
  for (Step& step : a.steps) step.size = zerosOf(step.size) >= bits ? 0 : step.size;
  a = confine(std::move(a), bits);
  a.setBase(a.knownBits >= bits ? a.width : a.knownBits, a.residue & lowMask(bits));
  return a;
}

Pattern resize(Pattern a, int width, bool isSigned) {
  const bool isExact = a.knownBits == a.width;
  const uint64_t residue = isExact && isSigned ? signExtend(a.residue, a.width) : a.residue;
  a.width = width;
  a.setBase(isExact ? width : a.knownBits, residue);
  return a;
}

Pattern shiftRight(Pattern a, int count, bool isSigned) {
  if (!splitsAt(a, count)) return flatPattern(a.width, a.steps.size(), a.flatBits(count));
  for (Step& step : a.steps) {
    step = step.isProved() ? Step{Step::Proved, isSmall(step, count) ? 0 : step.size >> count} : Step{};
  }
  const bool isExact = a.knownBits == a.width;
  const uint64_t residue = isExact && isSigned ? signExtend(a.residue, a.width) >> count : a.residue >> count;
  a.setBase(isExact ? a.width : a.knownBits - count, residue);
  return a;
}

}  // namespace tegula
