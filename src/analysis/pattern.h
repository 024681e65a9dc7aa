// How a tile's elements depend on the bits of their index, and the arithmetic of such patterns.
//
// As in a layout, an index is the row-major position with each extent rounded up to a power of two. Setting one bit of
// it may be known to add a fixed step to the element. `pid * 64 + arange(0, 8) * 2` has the steps [2, 4, 8], and its
// first element is 0 modulo 64. Runs that rise by one, runs that are equal and divisors are all read from this, and
// reshaping or permuting only renames the bits. Sums wrap at the type's width. Pointers count bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tegula {

struct Step {
  enum Certainty : uint8_t {
    Unknown,
    Likely,    // right but for a few elements, such as where a remainder starts over
    Wrapping,  // right modulo 2^32: a sum may have wrapped before it was widened
    Proved,
  };
  Certainty certainty = Unknown;
  int64_t size = 0;

  bool operator==(const Step&) const = default;
  bool isProved() const { return certainty == Proved; }
  bool isFlat() const { return certainty == Proved && size == 0; }
};

struct Pattern {
  int width = 0;            // of an element, in bits
  std::vector<Step> steps;  // by index bit, lowest first

  // Each element whose index has no proved bit set is `residue` modulo 2^knownBits.
  int knownBits = 0;
  uint64_t residue = 0;

  bool operator==(const Pattern&) const = default;

  // Sets the residue, and cuts it and the steps down to size.
  void setBase(int known, uint64_t newResidue);

  // Gives up the proof of a step, so that the residue speaks of more elements.
  void doubt(size_t bit, Step::Certainty atMost = Step::Likely);

  bool isConstant() const;

  // How many low bits are known to be zero, or one, in every element.
  int lowZeros() const;
  int lowOnes() const;

  // One bit for each bit of the index that leaves the element as it is, or changes only its low `ignored` bits.
  uint32_t flatBits(int ignored = 0) const;
};

// Nothing is known but that these bits of the index do not matter.
Pattern flatPattern(int width, size_t indexBits, uint32_t flatBits);

// What holds for both.
Pattern meet(Pattern a, Pattern b);

Pattern add(Pattern a, Pattern b);
Pattern scale(Pattern a, uint64_t factor);
Pattern multiply(const Pattern& a, const Pattern& b);

// Keeps the steps that stay inside aligned blocks of at most 2^bits values, and doubts the others.
Pattern confine(Pattern a, int bits, Step::Certainty others = Step::Likely);

// `a` modulo 2^bits.
Pattern keepLowBits(Pattern a, int bits);

// These two need steps that are true differences, not merely ones modulo the width.
Pattern resize(Pattern a, int width, bool isSigned);
Pattern shiftRight(Pattern a, int count, bool isSigned);

}  // namespace tegula
