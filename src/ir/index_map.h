// Where the elements of a shape op's result come from.
#pragma once

#include "ir/ir.h"
#include "layout/algebra.h"

namespace tegula {

// Sends the result's index to the operand's, for an op that Rearranges tiles or is Elementwise. A join's lowest bit,
// which chooses the operand, goes nowhere; a split's operand has one more, which chooses the result.
IndexMap sourceMap(const Op& op);

// The axis of `to` that a reshape makes of this one of `from`, if it neither merges nor cuts it.
std::optional<int> reshapedAxis(const Shape& from, int axis, const Shape& to);

}  // namespace tegula
