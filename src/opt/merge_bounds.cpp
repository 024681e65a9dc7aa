// Tests both ends of a range with one comparison. Block pointers and descriptors have such a test for each axis.
//
//   %x = add (splat %origin), %along                 %left = %origin < 0 ? 0 : max(%n, 0) - %origin
//   and (le 0, %x), (lt %x, splat %n)        =>      lt %along, splat %left
//
// The origin must be a multiple of more than `along` reaches: then the sum neither wraps nor changes sign within the
// tile. The analyses read only the first form, so this comes after all that asks them.
#include "analysis/alignment.h"
#include "analysis/range.h"
#include "ir/builder.h"
#include "opt/passes.h"

namespace tegula {
namespace {

Value* splatted(const Value* tile) { return tile->definedBy(Opcode::Splat) ? tile->def()->operand(0) : nullptr; }

// `both` is 0 <= position & position < limit.
struct Bounds {
  Op* both;
  const Op* position;
  Value* limit;
};

std::optional<Bounds> boundsTestedBy(Op& op) {
  if (!op.is(Opcode::And)) return std::nullopt;
  const size_t first = op.operand(0)->definedBy(Opcode::Le) ? 0 : 1;
  const Op *above = op.operand(first)->definedBy(Opcode::Le), *below = op.operand(1 - first)->definedBy(Opcode::Lt);
  if (!above || !below || constantBits(above->operand(0)) != 0 || above->operand(1) != below->operand(0)) {
    return std::nullopt;
  }
  const Bounds bounds{&op, below->operand(0)->definedBy(Opcode::Add), splatted(below->operand(1))};
  if (!bounds.position || !bounds.limit) return std::nullopt;
  const DType dtype = bounds.limit->type.dtype;
  return isInteger(dtype) && isSigned(dtype) ? std::optional(bounds) : std::nullopt;
}

void merge(const Bounds& bounds, Value* origin, Value* along) {
  Builder b = Builder::before(*bounds.both);
  Value* zero = b.integer(origin->type.dtype, 0);
  Value* rest = b.binary(Opcode::Sub, b.binary(Opcode::Max, bounds.limit, zero), origin);
  Value* left = b.select(b.binary(Opcode::Lt, origin, zero), zero, rest);
  Value* limits = b.value(Opcode::Splat, {left}, along->type);
  bounds.both->replaceWith(b.value(Opcode::Lt, {along, limits}, bounds.both->type()));
}

}  // namespace

void mergeBounds(Function& function) {
  std::vector<Bounds> found;
  for (Op* op : function.walk()) {
    if (const std::optional<Bounds> bounds = boundsTestedBy(*op)) found.push_back(*bounds);
  }
  if (found.empty()) return;
  const Ranges ranges(function);
  const Alignment alignment(function);
  for (const Bounds& bounds : found) {
    const size_t side = splatted(bounds.position->operand(0)) ? 0 : 1;
    Value *origin = splatted(bounds.position->operand(side)), *along = bounds.position->operand(1 - side);
    const Interval reach = ranges.of(along);
    const bool isSmall = reach.isNonNegative() && origin && reach.high < alignment.along(origin, 0).multipleOf;
    if (isSmall) merge(bounds, origin, along);
  }
}

}  // namespace tegula
