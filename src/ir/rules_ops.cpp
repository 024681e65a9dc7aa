// The rules that the comments of ir/ops.def state.
#include <algorithm>
#include <limits>

#include "ir/rules.h"
#include "support/bits.h"

namespace tegula {
namespace {

using enum DType;

bool holds(const Type& type, DType dtype) { return !type.isPointer && type.dtype == dtype; }
bool sameElement(const Type& a, const Type& b) { return a.dtype == b.dtype && a.isPointer == b.isPointer; }
bool isIndex(const Type& type) { return !type.isPointer && isInteger(type.dtype) && type.dtype != I1; }
int bitsOf(const Type& type) { return type.isPointer ? 64 : bitWidth(type.dtype); }
const Type& in(const Op& op, size_t i = 0) { return op.operand(i)->type; }

int checkedAxis(const Op& op, int rank) {
  const int64_t axis = op.get(attr::axis);
  if (axis < 0 || axis >= rank) require(op, false, format("an axis from 0 to $0, not $1", rank - 1, axis));
  return int(axis);
}

Types elementsOf(const Values& values) {
  Types types;
  for (const Value* value : values) types.push_back(value->type.element());
  return types;
}

size_t regionCount(Opcode opcode) {
  using enum Opcode;
  if (opcode == If || opcode == While || opcode == Roles) return 2;
  return opcode == For || opcode == Reduce || opcode == Scan || opcode == Map || opcode == PrefetchTile ? 1 : 0;
}

void checkArange(const Op& op) {
  requireCounts(op, 0, 1);
  require(op, holds(op.type(), I32) && op.type().rank() == 1, "an i32 result of rank 1");
  const int64_t start = op.get(attr::start);
  require(op, start == int32_t(start) && start + op.type().size() - 1 <= std::numeric_limits<int32_t>::max(),
          "elements that fit i32");
}

bool broadcasts(const Shape& from, const Shape& to) {
  return !from.empty() && std::ranges::equal(from, to, [](int64_t a, int64_t b) { return a == 1 || a == b; });
}

void checkHalves(const Op& op, const Values& halves, const Type& whole) {
  Shape stacked = halves[0]->type.shape;
  stacked.push_back(2);
  require(op, halves[0]->type.isTile() && halves[0]->type == halves[1]->type && whole.shape == stacked,
          "two tiles of one type, and one with a further last axis of 2");
}

bool differOnlyAlong(int axis, Shape a, const Shape& b) {
  if (a.size() == b.size()) a[axis] = b[axis];
  return a == b;
}

void checkSlice(const Op& op) {
  const int axis = checkedAxis(op, in(op).rank());
  require(op, differOnlyAlong(axis, in(op).shape, op.type().shape), "a result that differs only along its axis");
  const int64_t extent = in(op).shape[axis], start = op.get(attr::start), step = op.get(attr::step);
  require(op, 0 <= start && start < extent && step != 0 && -extent <= step && step <= extent,
          "a start within its operand, and a step that is neither 0 nor longer than that");
  const int64_t last = start + (op.type().shape[axis] - 1) * step;
  require(op, 0 <= last && last < start + extent, "positions that are not negative, and go round less than once");
}

void checkConcat(const Op& op) {
  const int axis = checkedAxis(op, in(op).rank());
  require(op, sameElement(in(op, 0), in(op, 1)) && differOnlyAlong(axis, in(op, 0).shape, in(op, 1).shape),
          "operands that differ only along its axis");
  Shape both = in(op, 0).shape;
  both[axis] += in(op, 1).shape[axis];
  require(op, op.type().shape == both, "a result as long as both");
}

void checkRearrangement(const Op& op) {
  requireCounts(op, op.is(Opcode::Join) || op.is(Opcode::Concat) ? 2 : 1, op.is(Opcode::Split) ? 2 : 1);
  const Type &from = in(op), &to = op.type();
  require(op, sameElement(from, to), "one element type");
  switch (op.opcode) {
    case Opcode::Splat: return require(op, from.isScalar() && to.isTile(), "a scalar operand and a tile result");
    case Opcode::Broadcast: return require(op, broadcasts(from.shape, to.shape), "to widen only axes of extent 1");
    case Opcode::Reshape: return require(op, from.isTile() && from.size() == to.size(), "a tile of the result's size");
    case Opcode::Permute: return checkPermutation(op);
    case Opcode::Join: return checkHalves(op, op.operands(), to);
    case Opcode::Split: return checkHalves(op, op.results(), from);
    case Opcode::Slice: return checkSlice(op);
    case Opcode::Concat: return checkConcat(op);
    default: return;
  }
}

void checkCast(const Op& op) {
  requireCounts(op, 1, 1);
  const DType from = in(op).dtype, to = op.type().dtype;
  require(op, !in(op).isPointer && !op.type().isPointer && to != I1, "numbers, and a result other than i1");
  if (isFloat8(from) || isFloat8(to)) {
    const DType other = isFloat8(from) ? to : from;
    require(op, other == F16 || other == F32, "f16 or f32 opposite fp8");
  }
  if (op.get(attr::towardZero) != 0) {
    require(op, isFloat(from) && isFloat(to) && to != F8E4, "floats, and a result other than f8e4, to truncate");
  }
}

void checkBitcast(const Op& op) {
  requireCounts(op, 1, 1);
  require(op, bitsOf(in(op)) == bitsOf(op.type()) && bitsOf(in(op)) > 1, "types of one width, other than i1");
}

void checkHint(const Op& op) {
  for (const Attr& attr : op.attrs()) {
    if (attr.kind != AttrKind::List) continue;
    require(op, attr.list.size() == std::max(op.type().rank(), 1) && std::ranges::min(attr.list) >= 1,
            "one positive number for each axis");
  }
}

void checkAccess(const Op& op) {
  const DType dtype = in(op).dtype;
  require(op, dtype != I1, "a pointer to other than i1");
  const std::string &kind = op.get(attr::kind), &order = op.get(attr::ordering);
  if (kind == "load") return require(op, order == "relaxed" || order == "acquire", "an order that a load can have");
  if (kind == "store") {
    require(op, order == "relaxed" || order == "release", "an order that a store can have");
    return require(op, !op.result()->isUsed(), "no use of a store's result");
  }
  if (!op.hasAll(Reads | Writes) || isInteger(dtype)) return;
  const bool isHalf = dtype == F16 || dtype == BF16;
  if (op.is(Opcode::AtomicCas) || kind == "add") return require(op, !isFloat8(dtype), "other than fp8");
  if (kind == "xchg") return require(op, bitWidth(dtype) >= 32, "integers, or floats of 32 or 64 bits");
  require(op, isHalf && (kind == "min" || kind == "max"), "integers for this kind");
}

void checkDot(const Op& op) {
  requireCounts(op, 3, 1);
  require(op, accumulates(in(op, 0).dtype, in(op, 1).dtype, in(op, 2).dtype),
          "operands of one kind, and an accumulator that suits them");
  checkDotShapes(op);
}

void checkScalarRegion(const Op& op) {
  for (const Op* inner : op.region().walk()) {
    const bool isLoop = inner->is(Opcode::For) || inner->is(Opcode::While);
    const bool isPure = inner->hasAny(Pure | Control) || (inner->is(Opcode::Asm) && isRemovable(*inner));
    const bool isScalar = std::ranges::all_of(inner->results(), &Type::isScalar, &Value::type);
    if (!isPure || !isScalar || (isLoop && !op.is(Opcode::Map))) {
      throw UserError(inner->loc, "this '$0' may not stand in the region of '$1', which computes on scalars alone",
                      inner->opcode, op.opcode);
    }
  }
}

void checkCombination(const Op& op) {
  require(op, !op.operands().empty() && op.operands().size() == op.results().size(), "a result for each operand");
  Shape shape = in(op).shape;
  const int axis = checkedAxis(op, in(op).rank());
  if (op.is(Opcode::Reduce)) shape.erase(shape.begin() + axis);
  for (const Value* result : op.results()) {
    const Type& operand = in(op, result->index());
    require(op, operand.shape == in(op).shape, "operands of one shape");
    require(op, sameElement(operand, result->type) && result->type.shape == shape, "results that match its operands");
  }
  const Types elements = elementsOf(op.operands());
  Types both = elements;
  both.insert(both.end(), elements.begin(), elements.end());
  requireRegion(op, 0, both, elements);
  checkScalarRegion(op);
}

void checkMap(const Op& op) {
  require(op, !op.operands().empty() && !op.results().empty(), "operands and results");
  requireRegion(op, 0, elementsOf(op.operands()), elementsOf(op.results()));
  checkScalarRegion(op);
}

void checkHistogram(const Op& op) {
  requireCounts(op, op.operands().size() == 2 ? 2 : 1, 1);
  require(op, holds(in(op), I32) && in(op).rank() == 1 && holds(op.type(), I32) && op.type().rank() == 1,
          "i32 tiles of rank 1");
  if (op.optionalOperand(arg::mask))
    require(op, holds(in(op, 1), I1) && in(op, 1).shape == in(op).shape, "a mask like them");
}

void checkIf(const Op& op) {
  require(op, op.operands().size() == 1 && in(op) == Type{I1}, "one scalar i1 operand");
  for (size_t i = 0; i < 2; ++i) requireRegion(op, i, {}, typesOf(op.results()));
}

void checkFor(const Op& op) {
  require(op, op.operands().size() >= 3, "a start, a stop and a step");
  const Type& index = in(op);
  require(op, index.isScalar() && isIndex(index) && bitsOf(index) >= 32 && in(op, 1) == index && in(op, 2) == index,
          "a start, a stop and a step of one integer type of 32 or 64 bits");
  const Types carried = typesOf(op.operandsFrom(arg::initial));
  requireTypes(op, "results", op.results(), carried);
  requireRegion(op, 0, typesOf(std::span(op.operands()).subspan(2)), carried);
}

void checkWhile(const Op& op) {
  const Types carried = typesOf(op.operands());
  requireTypes(op, "results", op.results(), carried);
  requireRegion(op, 0, carried, {{I1}});
  requireRegion(op, 1, carried, carried);
}

}  // namespace

void requireCounts(const Op& op, size_t operands, size_t results) {
  if (op.operands().size() == operands && op.results().size() == results) return;
  require(op, false, format("$0 operands and $1 results", operands, results));
}

void requireTypes(const Op& op, std::string_view what, const Values& values, const Types& wanted) {
  if (std::ranges::equal(values, wanted, {}, &Value::type)) return;
  throw UserError(op.loc, "the $0 of '$1' must be ($2), not ($3)", what, op.opcode, join(wanted),
                  join(typesOf(values)));
}

void requireRegion(const Op& op, size_t i, const Types& arguments, const Types& yielded) {
  requireTypes(op, "region arguments", op.region(i).arguments(), arguments);
  requireTypes(op, "yielded values", op.region(i).yield().operands(), yielded);
}

void checkPermutation(const Op& op) {
  const std::vector<int64_t>& order = op.get(attr::order);
  const Shape& from = in(op).shape;
  Shape shape;
  for (const int64_t axis : order) {
    if (axis >= 0 && axis < from.size() && std::ranges::count(order, axis) == 1) shape.push_back(from[axis]);
  }
  require(op, !from.empty() && order.size() == from.size() && shape.size() == from.size(),
          "an order that names each axis once");
  require(op, op.type().shape == shape, "a result with its extents in that order");
}

void checkGather(const Op& op) {
  requireCounts(op, 2, 1);
  const Type &source = in(op, 0), &index = in(op, 1);
  require(op, isIndex(index) && index.rank() == source.rank(), "an integer index of its source's rank");
  const int axis = checkedAxis(op, source.rank());
  for (int i = 0; i < source.rank(); ++i) {
    require(op, i == axis || index.shape[i] <= source.shape[i], "an index no larger than its source on the other axes");
  }
  require(op, sameElement(op.type(), source) && op.type().shape == index.shape,
          "a result with the source's elements and the index's shape");
}

bool accumulates(DType a, DType b, DType sum) {
  if (a == I8 || a == U8) return (b == I8 || b == U8) && sum == I32;
  if (isFloat8(a) ? !isFloat8(b) : a != b) return false;
  if (a == F16 || isFloat8(a)) return sum == F32 || sum == F16;
  if (a == BF16 || a == F32) return sum == F32;
  return a == F64 && sum == F64;
}

void checkDotShapes(const Op& op) {
  requireCounts(op, 3, 1);
  const Type &a = in(op, 0), &b = in(op, 1), &sum = in(op, 2);
  require(op, op.type() == sum, "a result like its accumulator");
  require(op, !a.isPointer && !b.isPointer && !sum.isPointer, "numbers");
  const int rank = sum.rank(), row = rank - 2, column = rank - 1;
  require(op, (rank == 2 || rank == 3) && a.rank() == rank && b.rank() == rank, "tiles all of rank 2 or all of rank 3");
  const bool sameBatch = rank == 2 || (a.shape[0] == sum.shape[0] && b.shape[0] == sum.shape[0]);
  require(op,
          sameBatch && a.shape[row] == sum.shape[row] && a.shape[column] == b.shape[row] &&
              b.shape[column] == sum.shape[column],
          "shapes [M, K], [K, N] and [M, N]");
}

void checkOwnRule(const Op& op) {
  using enum Opcode;
  if (op.regions().size() != regionCount(op.opcode) && !(op.hasAll(Scheduled) && op.has(attr::checked)))
    require(op, false, format("$0 regions", regionCount(op.opcode)));
  if (op.hasAll(Scheduled)) return checkScheduledRule(op);
  if (op.hasAll(Composite)) return checkCompositeRule(op);
  if (op.hasAll(Rearranges)) return checkRearrangement(op);
  if (op.hasAny(Reads | Writes)) return checkAccess(op);
  switch (op.opcode) {
    case Const: return require(op, uint64_t(op.get(attr::bits)) <= lowMask(bitsOf(op.type())), "bits that fit");
    case Arange: return checkArange(op);
    case ProgramId:
    case NumPrograms: checkedAxis(op, 3); return;
    case MulHigh: return require(op, bitsOf(op.type()) >= 32, "32 or 64 bits");
    case Cast: return checkCast(op);
    case Bitcast: return checkBitcast(op);
    case Hint: return checkHint(op);
    case Dot: return checkDot(op);
    case Reduce:
    case Scan: return checkCombination(op);
    case Map: return checkMap(op);
    case Gather: return checkGather(op);
    case Histogram: return checkHistogram(op);
    case If: return checkIf(op);
    case For: return checkFor(op);
    case While: return checkWhile(op);
    case Yield:
    case Print: return require(op, op.results().empty(), "no results");
    case Asm: return;
    case Libdevice: return require(op, op.results().size() == 1, "one result");
    default: TEGULA_CHECK(!opTable()[int(op.opcode)].signature.empty());
  }
}

}  // namespace tegula
