// The operands and results of the ops that only scheduled IR has. What depends on layouts, the launch plan or the GPU
// is for schedule/finish/check.h.
#include <algorithm>

#include "ir/rules.h"

namespace tegula {
namespace {

const Type& in(const Op& op, size_t i = 0) { return op.operand(i)->type; }

bool isAlike(const Type& a, const Type& b) { return a.element() == b.element() && a.shape == b.shape; }
bool isSlot(const Type& type) { return type.slots == 1; }
bool isBuffer(const Value* value) { return value->type.isBuffer(); }

void checkMove(const Op& op) {
  const bool isPlaced = op.has(attr::sourceRegisters);
  requireCounts(op, isPlaced ? 1 : 2, 1);
  require(op, in(op).isTile() && op.type().isTile() && in(op).element() == op.type().element(), "tiles of one kind");
}

void checkSlot(const Op& op) {
  requireCounts(op, 2, 1);
  Type slot = in(op);
  slot.slots = 1;
  require(op, in(op).isBuffer() && in(op, 1) == Type{DType::I32} && op.type() == slot,
          "a buffer and an i32, and to give one slot of that buffer");
}

void checkView(const Op& op) {
  requireCounts(op, 1, 1);
  require(op, isSlot(in(op)) && isSlot(op.type()) && in(op).element() == op.type().element(),
          "to take and give a buffer of one slot");
  checkPermutation(op);
}

void requireTileOfBuffer(const Op& op, const Type& tile) {
  require(op, in(op).isBuffer() && tile.isTile() && isAlike(in(op), tile), "a buffer, and a tile like those in it");
}

void checkCopyAsync(const Op& op) {
  requireCounts(op, op.operands().size() == 3 ? 3 : 2, 0);
  const Type& pointers = in(op, 1);
  require(op, pointers.isTile() && pointers.isPointer && isSlot(in(op)), "a buffer of one slot, and pointers");
  require(op, isAlike(in(op), pointers.withDType(pointers.dtype)), "pointers to what its buffer holds");
  if (op.optionalOperand(arg::mask))
    require(op, in(op, 2) == pointers.withDType(DType::I1), "a mask like its pointers");
}

Type elementOf(const Op& op) {
  if (op.is(Opcode::PrefetchTile)) return {op.region().yield().operand(0)->type.dtype};
  return (op.is(Opcode::LoadWindow) ? op.type() : in(op, op.is(Opcode::CopyOut) ? 2 : 1)).element();
}

void checkElementRegion(const Op& op, size_t firstInput) {
  const bool isLoad = op.hasAny(Reads);
  const Type element = elementOf(op);
  Types arguments = typesOf(std::span(op.operands()).subspan(firstInput)), yielded{element, {DType::I1}};
  require(op, std::ranges::all_of(arguments, &Type::isScalar), "scalars for its region");
  arguments.insert(arguments.begin(), {DType::I32});
  yielded[0].isPointer = true;
  if (isLoad) yielded.push_back(element);
  requireRegion(op, 0, arguments, yielded);
  for (const Op* inner : op.region().ops()) {
    const bool isScalar = !inner->results().empty() && inner->type().isScalar();
    require(*inner, inner->is(Opcode::Yield) || (inner->hasAll(Pure) && isScalar), "to be a pure op on scalars here");
  }
}

void checkBuildMap(const Op& op) {
  const size_t rank = (op.operands().size() + 1) / 2;
  Types wanted(rank, {DType::I32});
  wanted.resize(std::max<size_t>(2 * rank, 2) - 1, {DType::I64});
  requireTypes(op, "operands", op.operands(), wanted);
  requireTypes(op, "results", op.results(), {{DType::I64}});
}

void checkPrefetchTile(const Op& op) {
  require(op, !op.operands().empty() && in(op) == Type{DType::I1} && op.results().empty(), "an i1 first");
  require(op, op.regions().size() == 1 && !op.region().yield().operands().empty(), "a region that yields a pointer");
  require(op, op.get(attr::axis) < std::ssize(op.get(attr::extents)), "an extent for its axis");
  checkElementRegion(op, 1);
}

// The coordinates start at operand `first`.
void checkWindow(const Op& op, size_t first, size_t results) {
  const size_t rank = op.get(attr::axes).size(), end = first + rank;
  const size_t own = end + op.get(attr::built) + op.get(attr::checked);
  require(op, op.has(attr::map) || op.has(attr::built), "the attribute 'map' or 'built'");
  const bool hasRegion = op.get(attr::checked) != 0 && !op.regions().empty();
  require(op, op.regions().size() == (hasRegion ? 1 : 0), "no region, or one if it is checked");
  require(op, (hasRegion ? op.operands().size() >= own : op.operands().size() == own) && op.results().size() == results,
          format("$0 operands and $1 results", own, results));
  require(op, in(op).isScalar() && in(op).isPointer, "a pointer first");
  for (size_t i = first; i < own; ++i) {
    if (i == end && op.has(attr::built)) {
      const Op* map = op.operand(i)->definedBy(Opcode::BuildMap);
      require(op, map && map->operands().size() == 2 * rank - 1, "a build_map of its rank after its coordinates");
      continue;
    }
    require(op, in(op, i) == Type{i < end ? DType::I32 : DType::I1}, "i32 coordinates, and an i1 if it is checked");
  }
  if (hasRegion) checkElementRegion(op, own);
}

void checkRoles(const Op& op) {
  requireCounts(op, 0, 0);
  for (size_t i = 0; i < 2; ++i) requireRegion(op, i, {}, {});
}

void checkRingStep(const Op& op) {
  require(op, !op.operands().empty(), "buffers");
  const Op* ring = op.operand(0)->definedBy(Opcode::Ring);
  const bool namesPeer = ring && ring->has(attr::paired) && op.is(Opcode::RingRelease);
  const auto buffers = std::span(op.operands()).first(op.operands().size() - (namesPeer ? 1 : 0));
  require(op, std::ranges::all_of(buffers, isBuffer), "buffers");
  if (namesPeer) require(op, op.operands().back()->type == Type{DType::U32}, "the other block's rank last, as a u32");
  for (const Value* buffer : buffers) require(op, buffer->type.slots == in(op).slots, "as many slots in each buffer");
  const bool givesSlot = ring && (op.is(Opcode::RingAcquire) || op.is(Opcode::RingWait));
  requireTypes(op, "results", op.results(), givesSlot ? Types{{DType::I32}} : Types{});
}

void checkScheduledDot(const Op& op) {
  checkDotShapes(op);
  const Type &a = in(op, 0), &b = in(op, 1), &sum = in(op, 2);
  require(op, sum.isTile() && sum.dtype != DType::F16, "a tile of 32 or 64 bits to accumulate in");
  if (op.is(Opcode::DotScalar)) {
    const bool isWidened = a.dtype == sum.dtype && bitWidth(sum.dtype) >= 32;
    const bool suits = isWidened || (a.dtype == DType::BF16 && sum.dtype == DType::F32);
    return require(op, isSlot(a) && isSlot(b) && a.dtype == b.dtype && suits,
                   "two buffers of the accumulator's type, or of bf16");
  }
  require(op, accumulates(a.dtype, b.dtype, sum.dtype) && sum.dtype != DType::F64, "types that tensor cores take");
  if (op.is(Opcode::DotWarp)) return require(op, a.isTile() && b.isTile(), "tiles, not buffers");
  require(op, a.slots <= 1 && isSlot(b), "a buffer of one slot for its second operand");
}

}  // namespace

void checkScheduledRule(const Op& op) {
  using enum Opcode;
  switch (op.opcode) {
    case Move: return checkMove(op);
    case Convert:
      requireCounts(op, 1, 1);
      return require(op, in(op).isTile() && op.type().isTile() && isAlike(in(op), op.type()), "tiles of one kind");
    case Alloc: requireCounts(op, 0, 1); return require(op, op.type().isBuffer(), "a buffer result");
    case Slot: return checkSlot(op);
    case View: return checkView(op);
    case ReadShared: requireCounts(op, 1, 1); return requireTileOfBuffer(op, op.type());
    case WriteShared: requireCounts(op, 2, 0); return requireTileOfBuffer(op, in(op, 1));
    case GatherShared:
      checkGather(op);
      return require(op, in(op).isBuffer() && in(op, 1).isTile() && op.type().isTile(), "a buffer, and tiles");
    case CopyAsync: return checkCopyAsync(op);
    case Prefetch:
    case Mark:
    case Gate: return;
    case PrefetchTile: return checkPrefetchTile(op);
    case BuildMap: return checkBuildMap(op);
    case LoadWindow: return checkWindow(op, 1, 1);
    case StoreWindow: return checkWindow(op, 2, 0);
    case CopyIn:
      checkWindow(op, 3, 0);
      return require(op, isSlot(in(op, 1)) && op.operand(arg::ring)->definedBy(Ring), "a slot and its ring");
    case CopyOut:
      checkWindow(op, 3, 0);
      return require(op, in(op, 1).isBuffer() && in(op, 2).isTile(), "a staging buffer and a tile");
    case Roles: return checkRoles(op);
    case Ring:
      requireCounts(op, 0, 1);
      return require(op, op.type().isBuffer() && isAlike(op.type(), {DType::U64, {2}}), "two u64 for each slot");
    case RingAcquire:
    case RingPublish:
    case RingWait:
    case RingRelease: return checkRingStep(op);
    case DotScalar:
    case DotWarp:
    case DotAsync: return checkScheduledDot(op);
    case CopyOutWait:
    case DotWait:
      return require(op, op.results().empty() && std::ranges::all_of(op.operands(), isBuffer), "only buffers");
    case TakeTurn:
    case PassTurn:
    case Fence:
    case ProxyFence: return requireCounts(op, 0, 0);
    default: TEGULA_UNREACHABLE("a scheduled op without a rule");
  }
}

}  // namespace tegula
