#include "ir/composites.h"

namespace tegula {

DescriptorAccess::DescriptorAccess(const Op& op) {
  const Shape& block = (op.is(Opcode::DescriptorLoad) ? op.result() : op.operand(arg::value))->type.shape;
  const auto third = [&](size_t which) {
    const auto values = op.operandsFrom(arg::geometry).subspan(which * block.size(), block.size());
    return Values(values.begin(), values.end());
  };
  array = {op.operand(arg::pointer), third(0), third(1), block};
  offsets = third(2);
}

// TMA, which a descriptor asks for, updates no narrow integers.
bool hasDescriptorAtomic(std::string_view kind, DType dtype) {
  if (isInteger(dtype)) return bitWidth(dtype) >= 32;
  return !isFloat8(dtype) && (kind == "add" || kind == "min" || kind == "max");
}

std::optional<DType> ScaledSide::storedType() const {
  using enum DType;
  static constexpr std::pair<std::string_view, DType> kFormats[] = {
      {"e2m1", U8}, {"e4m3", F8E4}, {"e5m2", F8E5}, {"bf16", BF16}, {"fp16", F16}};
  for (const auto& [name, dtype] : kFormats) {
    if (name == format) return dtype;
  }
  return std::nullopt;
}

bool ScaledSide::holdsItsFormat() const {
  const std::optional<DType> stored = storedType();
  const Type& type = tile->type;
  return stored && !type.isPointer && (type.dtype == stored || type.dtype == integerType(bitWidth(*stored), false));
}

bool ScaledSide::hasByteScales() const {
  return !scales->type.isPointer && bitWidth(scales->type.dtype) == 8 && scales->type.dtype != DType::F8E5;
}

Shape ScaledSide::decodedShape() const {
  Shape shape = tile->type.shape;
  if (format == "e2m1") shape.end()[isPackedAlongLastAxis() ? -1 : -2] *= 2;
  return shape;
}

int64_t ScaledSide::depth() const { return decodedShape().end()[isLeft ? -1 : -2]; }

std::optional<Shape> ScaledSide::scalesShape(int64_t group) const {
  if (depth() % group != 0) return std::nullopt;
  Shape shape = decodedShape();
  if (!isLeft) shape.end()[-2] = shape.back();
  shape.back() = depth() / group;
  return shape;
}

ScaledDot ScaledDot::of(const Op& op) {
  size_t position = op.positionOf(arg::scales);
  const auto next = [&](bool isThere) { return isThere ? op.optionalOperand(position++) : nullptr; };
  return {{op.operand(arg::a), next(op.has(attr::aGroup)), op.get(attr::aFormat), !op.has(attr::aPackedAlongM), true},
          {op.operand(arg::b), next(op.has(attr::bGroup)), op.get(attr::bFormat), !op.has(attr::bPackedAlongN), false},
          next(true),
          op.has(attr::fastMath)};
}

}  // namespace tegula
