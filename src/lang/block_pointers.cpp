// Block pointers. They promise nothing that plain pointers do not, so an access is built from those at once.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "lang/kernel_builder.h"

namespace tegula::lang {

BlockPointer KernelBuilder::makeBlockPointer(const Operand& base, const Operands& extents, const Operands& strides,
                                             const Operands& offsets, const Shape& block,
                                             const std::vector<int64_t>& order) {
  const std::string_view what = "tl.make_block_ptr";
  BlockedArray array{.base = arrayBase(what, base, block), .block = block};
  const size_t rank = block.size();
  if (rank == 0) fail("$0 needs a block of one axis or more", what);
  std::vector<int64_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(order, axes)) fail("$0: $1 is not an order of $2 axes", what, describe(order), rank);

  // An extent stays at 32 bits if it has no more, which makes the boundary check cheaper.
  array.extents = integerScalars(what, "extents", extents, rank);
  for (Value*& extent : array.extents) {
    if (extent->type.dtype != DType::I32) extent = convert(extent, DType::I64);
  }
  array.strides = convertEach(integerScalars(what, "strides", strides, rank), DType::I64);
  return {array, narrowOffsets(what, offsets, rank)};
}

BlockPointer KernelBuilder::advance(const BlockPointer& pointer, const Operands& steps) {
  const Values narrow = narrowOffsets("tl.advance", steps, pointer.offsets.size());
  BlockPointer moved = pointer;
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    if (steps[axis].isConstant() && steps[axis].integer() == 0) continue;
    moved.offsets[axis] = ir().binary(Opcode::Add, pointer.offsets[axis], narrow[axis]);
  }
  return moved;
}

void KernelBuilder::checkBoundaryAxes(std::string_view what, const BlockPointer& pointer,
                                      const std::vector<int64_t>& axes) const {
  for (const int64_t axis : axes) {
    if (0 <= axis && axis < int64_t(pointer.offsets.size())) continue;
    fail("$0: boundary_check names $1, which is no axis of a block pointer of $2", what, axis,
         describeBlocks(pointer.array));
  }
}

Value* KernelBuilder::loadBlock(const BlockPointer& pointer, const std::vector<int64_t>& checked,
                                const std::string& padding, const std::string& cache, const std::string& eviction,
                                bool isVolatile) {
  const bool isNan = padsWithNan("tl.load", padding, pointer.array.base->type.dtype);
  checkBoundaryAxes("tl.load", pointer, checked);
  const auto [pointers, mask] = locate(pointer.array, pointer.offsets, checked);
  return load(pointers, mask, mask && isNan ? OptionalOperand(double(NAN)) : std::nullopt, cache, eviction, isVolatile);
}

void KernelBuilder::storeBlock(const BlockPointer& pointer, const Operand& x, const std::vector<int64_t>& checked,
                               const std::string& cache, const std::string& eviction) {
  const BlockedArray& array = pointer.array;
  const bool hasShape = x.shape().empty() || x.shape() == array.block;
  const bool hasType = !x.isPointer() && array.base->type.dtype == (x.dtype() == DType::I1 ? DType::I8 : x.dtype());
  if (!x.isConstant() && !(hasShape && hasType)) {
    failWithHelp(
        hasShape ? "convert it with .to()" : "",
        format("tl.store cannot write $0 through a block pointer of $1", describeInFull(x), describeBlocks(array)));
  }
  checkBoundaryAxes("tl.store", pointer, checked);
  const auto [pointers, mask] = locate(array, pointer.offsets, checked);
  store(pointers, x, mask, cache, eviction);
}

}  // namespace tegula::lang
