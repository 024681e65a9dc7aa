// The verifier's rules for one op, apart from where it stands.
#pragma once

#include "ir/ir.h"

namespace tegula {

// Throws a UserError that names the op, its types and what it `needs`.
void require(const Op& op, bool holds, std::string_view needs);

// For an op with a signature in the op table.
void checkSignature(const Op& op);

// What no signature can say. Every region must end in a yield.
void checkOwnRule(const Op& op);
void checkCompositeRule(const Op& op);
void checkScheduledRule(const Op& op);

void checkAttributes(const Op& op);
bool hasScheduledAttribute(const Op& op);

// The parts of rules that scheduled ops share with others.
void requireCounts(const Op& op, size_t operands, size_t results);
void requireTypes(const Op& op, std::string_view what, const Values& values, const Types& wanted);
void requireRegion(const Op& op, size_t i, const Types& arguments, const Types& yielded);
void checkPermutation(const Op& op);
void checkGather(const Op& op);
void checkDotShapes(const Op& op);
bool accumulates(DType a, DType b, DType sum);

}  // namespace tegula
