// What the pure elementwise ops compute. Constant folding and the `cpu` executor share these definitions.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "ir/ir.h"

namespace tegula {

// Applies an op to arrays. An element takes Type::elementBytes, and an i1 is the byte 0 or 1.
//
// Few types need loops of their own: the others are widened on the way in and narrowed on the way out.
struct ArrayKernel {
  using Loop = void (*)(void* result, const void* const* operands, size_t count);
  static constexpr int kMaxOperands = 3;

  Loop loop = nullptr;
  std::array<Loop, kMaxOperands> before{};
  Loop after = nullptr;
  bool isStaged = false;                             // whether there is any loop before or after
  std::array<uint8_t, kMaxOperands> operandBytes{};  // 0 past the last operand
  uint8_t resultBytes = 0;

  explicit operator bool() const { return loop != nullptr; }

  // The result may overlap no operand.
  void operator()(void* result, const void* const* operands, size_t count) const {
    isStaged ? runStages(result, operands, count) : loop(result, operands, count);
  }

 private:
  void runStages(void* result, const void* const* operands, size_t count) const;
};

// Empty for an op that is not pure and elementwise, and for `map` and `libdevice`.
ArrayKernel arrayKernel(const Op& op);
// Of an op from two numbers to a third of their type, without attributes.
ArrayKernel binaryKernel(Opcode opcode, DType dtype);
ArrayKernel castKernel(DType from, DType to, bool towardZero = false);

// One element of the op's result from one of each operand, all as zero-extended bits. Empty where there is no array
// kernel, and for the ops that only approximate, whose bits differ between executors.
std::optional<uint64_t> evaluate(const Op& op, std::span<const uint64_t> operandBits);

}  // namespace tegula
