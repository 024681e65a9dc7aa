// Blocks of strided arrays: what block pointers and tensor descriptors share.
#include <algorithm>
#include <utility>

#include "lang/kernel_builder.h"

namespace tegula::lang {

// An array of booleans is one of bytes.
Value* KernelBuilder::arrayBase(std::string_view what, const Operand& base, const Shape& block) {
  if (!base.isPointer() || !base.shape().empty()) {
    fail("$0 needs a scalar pointer as its base, not $1", what, describeInFull(base));
  }
  for (const int64_t extent : block) {
    if (extent < 1) fail("$0: the extent $1 is not positive", what, extent);
  }
  return base.dtype() == DType::I1 ? reinterpret(base.value(), Type::pointerTo(DType::I8)) : base.value();
}

// One for each axis. A block of one element counts as a scalar.
Values KernelBuilder::integerScalars(std::string_view what, std::string_view role, const Operands& given,
                                     size_t count) {
  if (given.size() != count) fail("$0 needs $1 $2, one for each axis, not $3", what, count, role, given.size());
  Values scalars;
  for (const Operand& x : given) {
    if (x.isPointer() || isFloat(x.dtype()) || elementCount(x.shape()) != 1) {
      fail("$0: the $1 must be integer scalars, not $2", what, role, describeInFull(x));
    }
    scalars.push_back(tensor(x));
  }
  for (Value*& scalar : scalars) scalar = ir().reshape(scalar, {});
  return scalars;
}

Values KernelBuilder::convertEach(Values scalars, DType dtype) {
  for (Value*& scalar : scalars) scalar = convert(scalar, dtype);
  return scalars;
}

Values KernelBuilder::narrowOffsets(std::string_view what, const Operands& given, size_t count) {
  const Values offsets = integerScalars(what, "offsets", given, count);
  for (const Value* offset : offsets) {
    if (bitWidth(offset->type.dtype) <= 32) continue;
    failWithHelp("add the rest to the base pointer",
                 format("$0 takes 32-bit offsets, not $1", what, describe(offset->type)));
  }
  return convertEach(offsets, DType::I32);
}

bool KernelBuilder::padsWithNan(std::string_view what, const std::string& padding, DType element) const {
  if (padding.empty() || padding == "zero") return false;
  if (padding != "nan") fail(R"($0 pads with "zero" or "nan", not '$1')", what, padding);
  if (!isFloat(element)) fail("$0 cannot pad $1 with NaN", what, describe(element));
  return true;
}

// The origin is found with scalars, so the 64-bit work on tiles does not change from one iteration to the next.
std::pair<Value*, OptionalOperand> KernelBuilder::locate(const BlockedArray& array, const Values& offsets,
                                                         const std::vector<int64_t>& checked) {
  const bool checkedOverflow = std::exchange(checksOverflow, false);
  Value *origin = array.base, *mask = nullptr;
  Values steps;
  for (size_t axis = 0; axis < offsets.size(); ++axis) {
    Value *offset = offsets[axis], *stride = array.strides[axis];
    const bool isScalar = offset->type.isScalar();
    Shape line(offsets.size(), 1);
    line[axis] = isScalar ? array.block[axis] : offset->type.size();
    Value* along = ir().reshape(isScalar ? arange(0, line[axis]) : offset, line);
    steps.push_back(binary(Binary::Mul, convert(along, DType::I64), stride));
    if (isScalar) origin = binary(Binary::Add, origin, binary(Binary::Mul, convert(offset, DType::I64), stride));
    if (std::ranges::count(checked, axis) == 0) continue;

    Value* position = isScalar ? binary(Binary::Add, offset, along) : along;
    Value* isAfterStart = binary(Binary::Ge, position, 0);
    Value* isInside = binary(Binary::And, isAfterStart, binary(Binary::Lt, position, array.extents[axis]));
    mask = mask ? binary(Binary::And, mask, isInside) : isInside;
  }
  Value* distance = steps[0];
  for (Value* step : std::span(steps).subspan(1)) distance = binary(Binary::Add, distance, step);
  checksOverflow = checkedOverflow;
  return {binary(Binary::Add, origin, distance), mask ? OptionalOperand(mask) : std::nullopt};
}

}  // namespace tegula::lang
