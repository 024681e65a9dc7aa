#include "analysis/scales.h"

#include <limits>

namespace tegula {
namespace {

constexpr size_t kMaxFactors = 4;

std::optional<Values> parametersOf(Value* scale) {
  Values factors{scale}, parameters;
  for (size_t i = 0; i < factors.size();) {
    Value* factor = factors[i];
    if (const Op* product = factor->definedBy(Opcode::Mul); product && factors.size() < kMaxFactors) {
      factors[i] = product->operand(0);
      factors.push_back(product->operand(1));
      continue;
    }
    const double constant = floatValue(DType::F32, constantBits(factor).value_or(0));
    const bool isWithinBounds = constant >= kLeastFactor && constant <= kGreatestFactor;
    if (!factor->def() && !factor->block()->parent()) {
      parameters.push_back(factor);
    } else if (!isWithinBounds) {
      return std::nullopt;
    }
    ++i;
  }
  return parameters;
}

}  // namespace

std::optional<Scaled> asScaled(const Op& product) {
  if ((!product.is(Opcode::Mul) && !product.is(Opcode::Fma)) || product.type().dtype != DType::F32) return std::nullopt;
  const size_t side = product.operand(1)->definedBy(Opcode::Splat) ? 1 : 0;
  const Op* splat = product.operand(side)->definedBy(Opcode::Splat);
  const std::optional<Values> parameters = splat ? parametersOf(splat->operand(0)) : std::nullopt;
  if (!parameters) return std::nullopt;
  return Scaled{product.operand(1 - side), splat->operand(0), *parameters};
}

bool isMinusInfinity(const Value* value) {
  return !value->type.isPointer && value->type.dtype == DType::F32 &&
         constantBits(value) == floatBits(DType::F32, -std::numeric_limits<double>::infinity());
}

std::optional<size_t> unmaskedOperand(const Op& op) {
  if (!op.is(Opcode::Select)) return std::nullopt;
  if (isMinusInfinity(op.operand(2))) return 1;
  return isMinusInfinity(op.operand(1)) ? std::optional<size_t>(2) : std::nullopt;
}

}  // namespace tegula
