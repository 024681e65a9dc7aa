// What the pure elementwise ops compute. Constant folding and the `cpu` executor share these definitions.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "ir/ir.h"

namespace tegula {

// Applies an op to `count` elements. Each takes Type::elementBytes, and an i1 is the byte 0 or 1. The result overlaps
// no operand.
using ArrayKernel = void (*)(void* result, const void* const* operands, size_t count);

// Null for an op that is not pure and elementwise, and for `map` and `libdevice`.
ArrayKernel arrayKernel(const Op& op);

// One element of the op's result from one of each operand, all as zero-extended bits. Empty where there is no array
// kernel, and for the ops that only approximate, whose bits differ between executors.
std::optional<uint64_t> evaluate(const Op& op, std::span<const uint64_t> operandBits);

}  // namespace tegula
