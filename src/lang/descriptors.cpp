// Tensor descriptors. Each access is one op, which opt/expand_descriptors.cpp turns into pointers.
#include "lang/kernel_builder.h"

namespace tegula::lang {
namespace {

constexpr int64_t kAlignment = 16;  // in bytes: of the base, the strides and the innermost offset

std::string mention(const Descriptor& descriptor) {
  return "a tensor descriptor of " + describeBlocks(descriptor.array);
}

Values withGeometry(Values operands, const BlockedArray& array, const Values& offsets) {
  for (const Values* part : {&array.extents, &array.strides, &offsets}) {
    operands.insert(operands.end(), part->begin(), part->end());
  }
  return operands;
}

// A gather or a scatter has as many rows as it names.
Shape accessedShape(const BlockedArray& array, const Values& offsets) {
  Shape shape = array.block;
  if (!offsets[0]->type.isScalar()) shape[0] = offsets[0]->type.size();
  return shape;
}

}  // namespace

// A constant number of elements is checked, and any other is taken as promised.
Value* KernelBuilder::alignedElements(std::string_view what, const Operand& given, Value* scalar, DType element) {
  const int64_t unit = kAlignment / byteSize(element);
  if (!given.isConstant()) return hint("multiple_of", scalar, {unit});
  if (given.integer() % unit != 0) {
    fail("$0 must be a multiple of $1 bytes, not $2 elements of $3", what, kAlignment, describe(given),
         describe(element));
  }
  return scalar;
}

Descriptor KernelBuilder::descriptorParameter(const std::string& name, const Type& element, const Shape& block,
                                              const std::vector<int64_t>& divisors, const std::string& padding,
                                              bool roundsToTf32) {
  if (roundsToTf32 && element.dtype != DType::F32) {
    fail("round_f32_to_tf32 needs fp32, but `$0` has $1", name, describe(element));
  }
  BlockedArray array{.base = parameter(name, Type::pointerTo(element.dtype), kAlignment, false), .block = block};
  for (size_t axis = 0; axis < divisors.size(); ++axis) {
    array.extents.push_back(parameter(format("$0_shape$1", name, axis), {DType::I32}, divisors[axis], false));
  }
  const int64_t unit = kAlignment / byteSize(element.dtype);
  for (size_t axis = 0; axis + 1 < divisors.size(); ++axis) {
    array.strides.push_back(parameter(format("$0_stride$1", name, axis), {DType::I64}, unit, false));
  }
  array.strides.push_back(convert(1, DType::I64));
  return {array, padding, roundsToTf32};
}

Descriptor KernelBuilder::makeDescriptor(const Operand& base, const Operands& extents, const Operands& strides,
                                         const Shape& block, const std::string& padding) {
  const std::string_view what = "tl.make_tensor_descriptor";
  BlockedArray array{.base = arrayBase(what, base, block), .block = block};
  const size_t rank = block.size();
  const DType element = array.base->type.dtype;
  if (rank < 1 || rank > kMaxDescriptorRank) fail("$0 takes 1 to $1 axes, not $2", what, kMaxDescriptorRank, rank);
  if (block.back() < kAlignment / byteSize(element)) {
    fail("$0: the block's last axis needs $1 bytes or more, not $2", what, kAlignment,
         block.back() * byteSize(element));
  }
  array.extents = convertEach(integerScalars(what, "extents", extents, rank), DType::I32);
  Values steps = integerScalars(what, "strides", strides, rank);
  if (!strides.back().isConstant() || strides.back().integer() != 1) {
    fail("$0: the last stride must be the constant 1, not $1", what, describeInFull(strides.back()));
  }
  for (size_t axis = 0; axis + 1 < rank; ++axis) {
    steps[axis] = alignedElements(format("$0: a stride", what), strides[axis], steps[axis], element);
  }
  array.base = hint("multiple_of", array.base, {kAlignment});
  array.strides = convertEach(steps, DType::I64);
  padsWithNan(what, padding, element);
  return {array, padding};
}

Values KernelBuilder::descriptorOffsets(const Descriptor& descriptor, const Operands& given) {
  const BlockedArray& array = descriptor.array;
  Values offsets = narrowOffsets("a descriptor", given, array.block.size());
  offsets.back() = alignedElements("a descriptor's last offset", given.back(), offsets.back(), array.base->type.dtype);
  return offsets;
}

Values KernelBuilder::rowOffsets(const Descriptor& descriptor, const Operand& rows, const Operand& column) {
  const Shape& block = descriptor.array.block;
  if (block.size() != 2 || block[0] != 1) {
    fail("gather and scatter need a descriptor whose block is one row, not $0", mention(descriptor));
  }
  const DType dtype = rows.dtype();
  const bool areIntegers = !rows.isPointer() && (dtype == DType::I16 || dtype == DType::I32 || dtype == DType::U32);
  if (!areIntegers || rows.shape().size() != 1) {
    fail("gather and scatter need int32 row numbers of rank 1, not $0", describeInFull(rows));
  }
  Value* numbers = convert(rows, DType::I32);
  return {numbers, descriptorOffsets(descriptor, {0, column})[1]};
}

// A boolean in memory is a byte.
Value* KernelBuilder::readThrough(const Descriptor& descriptor, const Values& offsets) {
  const BlockedArray& array = descriptor.array;
  const DType element = array.base->type.dtype;
  const Type type{element == DType::I1 ? DType::I8 : element, accessedShape(array, offsets)};
  checkShape("a descriptor", type.shape);
  Attrs attrs;
  if (padsWithNan("a descriptor", descriptor.padding, element)) attrs.emplace_back(attr::padsWithNan, int64_t(1));
  if (descriptor.roundsToTf32) attrs.emplace_back(attr::tf32, int64_t(1));
  return convert(ir().value(Opcode::DescriptorLoad, withGeometry({array.base}, array, offsets), type, attrs), element);
}

Values KernelBuilder::operandsToWrite(std::string_view what, const Descriptor& descriptor, const Values& offsets,
                                      const Operand& x) {
  const BlockedArray& array = descriptor.array;
  const Shape shape = accessedShape(array, offsets);
  if (x.shape() != shape) {
    fail("cannot write $0 through $1: it needs the shape $2", describeInFull(x), mention(descriptor), describe(shape));
  }
  // The op converts its value, but knows no booleans, and of pointers only that they are 64-bit integers.
  const DType element = checkPointer(what, array.base, true)->type.dtype;
  const bool opConverts = x.isPointer() ? element == DType::I64 || element == DType::U64 : element != DType::I1;
  return withGeometry({array.base, opConverts ? x.value() : convertElement(what, x, {element})}, array, offsets);
}

Value* KernelBuilder::descriptorLoad(const Descriptor& descriptor, const Operands& offsets) {
  return readThrough(descriptor, descriptorOffsets(descriptor, offsets));
}

Value* KernelBuilder::descriptorGather(const Descriptor& descriptor, const Operand& rows, const Operand& column) {
  return readThrough(descriptor, rowOffsets(descriptor, rows, column));
}

void KernelBuilder::descriptorStore(const Descriptor& descriptor, const Operands& offsets, const Operand& x) {
  ir().op(Opcode::DescriptorStore, operandsToWrite("tl.store", descriptor, descriptorOffsets(descriptor, offsets), x));
}

void KernelBuilder::descriptorScatter(const Descriptor& descriptor, const Operand& x, const Operand& rows,
                                      const Operand& column) {
  ir().op(Opcode::DescriptorStore, operandsToWrite("tl.store", descriptor, rowOffsets(descriptor, rows, column), x));
}

void KernelBuilder::descriptorAtomic(const std::string& kind, const Descriptor& descriptor, const Operands& offsets,
                                     const Operand& x) {
  const std::string what = "tl.atomic_" + kind;
  const Values operands = operandsToWrite(what, descriptor, descriptorOffsets(descriptor, offsets), x);
  const DType element = descriptor.array.base->type.dtype;
  if (!hasDescriptorAtomic(kind, element)) fail("$0 does not support $1", what, describe(element));
  ir().op(Opcode::DescriptorAtomic, operands, {}, {{attr::kind, kind}});
}

}  // namespace tegula::lang
