// What every window asks of its access, whoever makes the map. Each rule throws an Obstacle where it does not hold.
#pragma once

#include "schedule/tma/window_shape.h"

namespace tegula {

inline constexpr const char* kAlignAdvice =
    "keep the array's start and the strides of its rows multiples of 16 bytes (`:16` in a signature); "
    "promise it with tl.multiple_of where the compiler cannot see it";
inline constexpr const char* kOverflowAdvice = "compute the offsets in int64";

void require(bool holds, const char* reason, const char* advice = nullptr);

class WindowRules {
 protected:
  WindowRules(const Op& op, Forms& forms, PolynomialTerms& terms);

  // Those longer than 1, with the contiguous one first.
  std::vector<int> orderedAxes() const;

  void requireStride(const Polynomial& bytes);
  void requireAlignedStart(const Polynomial& bytes);

  // A lower bound must cut off nothing, or else the whole tile.
  void dropLowerBound(const Polynomial& first, int64_t box);

  // Guards that no index overflows, or has the kernel check it. Comes last, as finding a term may add to the list.
  void requireFits();

  Forms& forms_;
  PolynomialTerms& terms_;
  const TileAccess access_;
  const Shape shape_;
  const int elementBytes_;
  const bool isStore_;
  Window window_;

 private:
  void checkFit(const Polynomial& fit);
  void addCheck(const Polynomial& value, bool isOfAccessed, int bits = 32);
  bool runsBetweenInt32s(const Polynomial& position);
  bool isKeptFromNegative(const Polynomial& position);
};

}  // namespace tegula
