// The rules of the ops that are Composite.
#include <algorithm>

#include "ir/composites.h"
#include "ir/rules.h"

namespace tegula {
namespace {

using enum DType;

bool areScalars(std::span<Value* const> values, DType dtype) {
  return std::ranges::all_of(values, [&](const Value* value) { return value->type == Type{dtype}; });
}

void checkGeometry(const Op& op, int rank) {
  require(op, 1 <= rank && rank <= kMaxDescriptorRank, format("a block of rank 1 to $0", kMaxDescriptorRank));
  require(op, op.operandsFrom(arg::geometry).size() == 3 * size_t(rank),
          "an extent, a stride and an offset for each axis");
  const auto [array, offsets] = DescriptorAccess(op);
  require(op, areScalars(array.extents, I32) && areScalars(array.strides, I64), "i32 extents and i64 strides");
  const bool namesRows =
      rank == 2 && !op.is(Opcode::DescriptorAtomic) && offsets[0]->type == Type{I32, {array.block[0]}};
  require(op, areScalars(std::span(offsets).subspan(namesRows ? 1 : 0), I32),
          "scalar i32 offsets, or to load or store a matrix, first a number for each row");
}

void checkDescriptorAccess(const Op& op) {
  const bool isLoad = op.is(Opcode::DescriptorLoad);
  require(op, op.operands().size() >= op.positionOf(arg::geometry) && op.results().size() == (isLoad ? 1 : 0),
          isLoad ? "a base and one result" : "a base, a value and no result");
  const Type &base = op.operand(arg::pointer)->type, &block = isLoad ? op.type() : op.operand(arg::value)->type;
  require(op, base.isPointer && base.isScalar() && base.dtype != I1, "a scalar pointer to other than i1");
  checkGeometry(op, block.rank());
  if (isLoad) {
    require(op, block.element() == Type{base.dtype}, "a result of the array's type");
    require(op, !op.has(attr::padsWithNan) || isFloat(base.dtype), "floats, to pad with NaN");
    return require(op, !op.has(attr::tf32) || base.dtype == F32, "f32, to round to tf32");
  }
  require(op, !block.isPointer || base.dtype == I64 || base.dtype == U64, "a value that converts to the array's type");
  require(op, !op.has(attr::kind) || hasDescriptorAtomic(op.get(attr::kind), base.dtype),
          "other elements for this kind");
}

void checkScaledSide(const Op& op, const ScaledSide& side, int64_t group) {
  require(op, side.holdsItsFormat(), "sides that hold their formats, as floats or as unsigned bits");
  require(op, side.tile->type.rank() >= 2 && side.tile->type.rank() == op.type().rank(), "one rank, of 2 or more");
  if (group == 0) return;
  require(op, group == 16 || group == 32, "groups of 16 or 32");
  require(op, side.scales && side.hasByteScales() && side.scales->type.shape == side.scalesShape(group),
          "an f8e4, i8 or u8 scale for each group, as [M, K / group] and [N, K / group]");
}

void checkScaledDot(const Op& op) {
  const size_t least = 2 + size_t(op.has(attr::aGroup)) + size_t(op.has(attr::bGroup));
  requireCounts(op, op.operands().size() > least ? least + 1 : least, 1);
  const ScaledDot dot = ScaledDot::of(op);
  checkScaledSide(op, dot.a, op.get(attr::aGroup));
  checkScaledSide(op, dot.b, op.get(attr::bGroup));

  Shape shape = dot.a.decodedShape();
  const Shape right = dot.b.decodedShape();
  shape.back() = right.back();
  const bool sameBatch = std::equal(shape.begin(), shape.end() - 2, right.begin());
  require(op, sameBatch && dot.a.depth() == dot.b.depth() && op.type().shape == shape,
          "shapes that decode to [M, K], [K, N] and [M, N]");
  const DType sum = op.type().dtype;
  require(op, !op.type().isPointer && (sum == F32 || (dot.acc && (sum == BF16 || sum == dot.computeType()))),
          "an f32 result, or an accumulator of bf16 or of the type in which it scales");
  require(op, !dot.acc || dot.acc->type == op.type(), "a result like its accumulator");
}

}  // namespace

void checkCompositeRule(const Op& op) { op.is(Opcode::DotScaled) ? checkScaledDot(op) : checkDescriptorAccess(op); }

}  // namespace tegula
