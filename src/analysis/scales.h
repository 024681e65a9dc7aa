// Tiles that are multiplied by one number, and then perhaps masked, as attention's scores are.
#pragma once

#include "ir/ir.h"

namespace tegula {

// Each factor of a scale is a constant within these bounds, or a parameter. While the parameters are within them too,
// the scale is a positive, normal f32.
inline constexpr double kLeastFactor = 0x1p-30, kGreatestFactor = 0x1p30;

struct Scaled {
  Value* tile;
  Value* scale;       // a scalar
  Values parameters;  // among its factors
};

// Of the first two operands of a `mul` or an `fma` of f32, if one is the splat of such a scale.
std::optional<Scaled> asScaled(const Op& product);

bool isMinusInfinity(const Value* value);

// Of a `select` between -inf and something else, the position of the latter.
std::optional<size_t> unmaskedOperand(const Op& op);

}  // namespace tegula
