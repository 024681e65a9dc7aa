#include "lang/operand.h"

#include <cmath>
#include <limits>

namespace tegula::lang {

NumberKind kindOf(DType dtype) {
  if (isFloat(dtype)) return NumberKind::Float;
  return dtype == DType::I1 ? NumberKind::Bool : NumberKind::Integer;
}

WideInt lowestOf(DType integer) { return isSigned(integer) ? -(WideInt(1) << (bitWidth(integer) - 1)) : 0; }

WideInt highestOf(DType integer) { return (WideInt(1) << (bitWidth(integer) - int(isSigned(integer)))) - 1; }

const Shape& Operand::shape() const {
  static const Shape kScalar;
  return value_ ? value_->type.shape : kScalar;
}

DType Operand::dtype() const {
  if (value_) return value_->type.dtype;
  if (kind_ == NumberKind::Bool) return DType::I1;
  if (kind_ == NumberKind::Float) {
    const double size = std::abs(real_);
    const bool isNormal = size >= std::numeric_limits<float>::min() && size <= std::numeric_limits<float>::max();
    return isNormal || size == 0 || !std::isfinite(size) ? DType::F32 : DType::F64;
  }
  for (const DType candidate : {DType::I32, DType::U32, DType::I64}) {
    if (fits(candidate)) return candidate;
  }
  return DType::U64;
}

std::string describe(DType dtype) {
  if (dtype == DType::F8E4) return "fp8e4nv";
  if (dtype == DType::F8E5) return "fp8e5";
  if (dtype == DType::BF16) return "bf16";
  const bool isUnsigned = kindOf(dtype) == NumberKind::Integer && !isSigned(dtype);
  return format("$0$1$2", isUnsigned ? "u" : "", isFloat(dtype) ? "fp" : "int", bitWidth(dtype));
}

std::string describe(const Shape& shape) { return format("[$0]", join(shape)); }

std::string describe(const Type& type) {
  const std::string element = type.isPointer ? format("pointer<$0>", describe(type.dtype)) : describe(type.dtype);
  return type.isScalar() ? element : element + describe(type.shape);
}

std::string describe(const Operand& operand) {
  if (!operand.isConstant()) return describe(operand.value()->type);
  if (operand.kind() == NumberKind::Float) return toText(operand.real());
  if (operand.kind() == NumberKind::Bool) return operand.integer() != 0 ? "True" : "False";
  return operand.integer() < 0 ? toText(int64_t(operand.integer())) : toText(uint64_t(operand.integer()));
}

std::string describeInFull(const Operand& operand) {
  if (!operand.isConstant()) return "a run-time " + describe(operand);
  return (operand.kind() == NumberKind::Float ? "the float " : "") + describe(operand);
}

std::string describeBlocks(const BlockedArray& array) { return describe(Type{array.base->type.dtype, array.block}); }

}  // namespace tegula::lang
