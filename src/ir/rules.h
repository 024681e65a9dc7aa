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

// Scheduling adds attributes of its own, so in scheduled IR unknown ones pass.
void checkAttributes(const Op& op, bool isScheduled);

}  // namespace tegula
