// Interval arithmetic on unsigned numbers. It is right as long as no value is negative and none wraps, which makes sums
// and products monotonic. The code tests that as it goes, by gathering the bits that must be clear.
#include "schedule/order/byte_range.h"

#include <map>
#include <set>

#include "analysis/effects.h"
#include "analysis/flow.h"
#include "ir/builder.h"
#include "ir/index_map.h"

namespace tegula {
namespace {

using enum Opcode;

// Of 64 bits, the most that a value may have, so that an offset in elements can still be scaled and added.
constexpr int kWideBits = 56, kNarrowBits = 31;

struct Unbounded {};

// The least and the greatest value, as u32 or u64.
struct Span {
  Value *low = nullptr, *high = nullptr;
};

DType unsignedFor(const Type& type) {
  if (type.isPointer) return DType::U64;
  if (!isInteger(type.dtype) || bitWidth(type.dtype) < 32) throw Unbounded{};
  return integerType(bitWidth(type.dtype), false);
}

class Bounder {
 public:
  explicit Bounder(Op& holder) : holder_(holder), b_(Builder::before(holder)) {}

  ByteRange run(const Op& access, bool isMasked) {
    const Type& pointers = pointerOf(access)->type;
    if (pointers.isScalar() && !holder_.defines(*pointerOf(access))) {
      Value* address = b_.value(Bitcast, {pointerOf(access)}, {DType::U64});
      return {address, apply(Add, address, byteSize(pointers.dtype))};
    }
    const IndexMap same = IndexMap::identity(indexBits(pointers.shape));
    if (isMasked) findLimits(maskOf(access), same);
    const Span bytes = of(pointerOf(access), same);
    Value* excess = b_.integer(DType::U64, 0);
    for (const auto& [key, gathered] : gathered_)
      excess = b_.binary(Or, excess, b_.cast(apply(Shr, gathered, key.second), DType::U64));
    Value* holds = apply(Eq, excess, 0);
    const ByteRange all = allOfMemory(holder_);
    return {b_.select(holds, bytes.low, all.start),
            b_.select(holds, apply(Add, bytes.high, byteSize(pointers.dtype)), all.stop)};
  }

 private:
  // A tile, and which of its elements each element of the access takes.
  using Placed = std::pair<Value*, Bases>;

  static Placed placed(Value* value, const IndexMap& place) {
    return {value, value->type.size() == 1 ? Bases{} : place.images};
  }

  static bool onlyMoves(const Op& op) {
    return op.hasAll(Rearranges) && op.operands().size() == 1 && op.results().size() == 1;
  }

  static IndexMap through(const Op& op, const IndexMap& place) {
    return op.operand(0)->type.size() == 1 ? place : place.then(sourceMap(op));
  }

  // Under a mask `i < n`, no element with a greater `i` is touched.
  void findLimits(Value* mask, const IndexMap& place) {
    const Op* op = mask->def();
    if (!op || mask->type.size() == 1 || !masks_.insert(placed(mask, place)).second) return;
    if (onlyMoves(*op)) findLimits(op->operand(0), through(*op, place));
    if (op->is(And)) {
      for (Value* operand : op->operands()) findLimits(operand, place);
    }
    const Op* limit = op->is(Lt) ? op->operand(1)->definedBy(Splat) : nullptr;
    if (limit && (!holder_.defines(*limit->operand(0)) || constantBits(limit->result())))
      addLimit(op->operand(0), place, limit->operand(0));
  }

  void addLimit(Value* index, const IndexMap& place, Value* limit) {
    const Op* op = index->def();
    if (index->type.size() == 1) return;
    if (op && onlyMoves(*op)) return addLimit(op->operand(0), through(*op, place), limit);
    limits_[placed(index, place)] = limit;
  }

  Span of(Value* value, const IndexMap& place) {
    const Placed key = placed(value, place);
    const auto [known, isNew] = spans_.try_emplace(key);
    if (!isNew) return known->second.low ? known->second : throw Unbounded{};  // or it depends on itself
    Span span = compute(value, place);
    if (const auto limit = limits_.find(key); limit != limits_.end())
      span.high = b_.binary(Min, span.high, apply(Sub, of(limit->second, place).high, 1));
    return known->second = span;
  }

  Span compute(Value* value, const IndexMap& place) {
    const DType dtype = unsignedFor(value->type);
    if (const std::optional<uint64_t> bits = constantBits(value)) {
      if (*bits >> bitsOf(dtype) != 0) throw Unbounded{};
      return point(b_.integer(dtype, int64_t(*bits)));
    }
    if (value->type.size() == 1 && !holder_.defines(*value)) {
      Value* scalar = b_.reshape(value, {});
      return point(checked(value->type.isPointer ? b_.value(Bitcast, {scalar}, {dtype}) : b_.cast(scalar, dtype)));
    }
    const Op* op = value->def();
    if (!op) return ofCarried(*value, place);
    if (op->is(Arange)) {
      const int64_t start = op->get(attr::start);
      if (start < 0) throw Unbounded{};
      return {b_.integer(dtype, start), checked(b_.integer(dtype, start + value->type.size() - 1))};
    }
    if (onlyMoves(*op)) return of(op->operand(0), through(*op, place));
    if (op->is(Hint) || op->is(Bitcast) || op->is(Cast)) return converted(of(op->operand(0), place), dtype);
    if (op->is(Select)) return hull(of(op->operand(arg::ifTrue), place), of(op->operand(arg::ifFalse), place));
    if (!op->hasAll(Pure | Elementwise) || op->operands().size() != 2) throw Unbounded{};
    const Span a = of(op->operand(0), place);
    if (const int64_t added = constantInteger(op->operand(1)).value_or(0); op->is(Add) && added < 0)
      return difference(a, point(checked(b_.integer(dtype, int64_t(-uint64_t(added))))));
    return ofArithmetic(*op, a, of(op->operand(1), place));
  }

  Span ofArithmetic(const Op& op, Span a, Span b) {
    Value* zero = b_.integer(a.low->type.dtype, 0);
    switch (op.opcode) {
      case Add: return sum(a, b);
      case AddPtr: return sum(a, inBytes(b, op.type()));
      case Sub: return difference(a, b);
      case Mul: return {times(a.low, b.low), product(a.high, b.high)};
      case Div: return {b_.binary(Div, a.low, b.high), b_.binary(Div, a.high, positive(b.low))};
      case Rem: positive(b.low); return {zero, b_.binary(Min, a.high, apply(Sub, b.high, 1))};
      case Shr: return {b_.binary(Shr, a.low, b.high), b_.binary(Shr, a.high, b.low)};
      case And: return {zero, b_.binary(Min, a.high, b.high)};
      case Or:
      case Xor: return {zero, sum(a, b).high};
      case Min:
      case Max: return {b_.binary(op.opcode, a.low, b.low), b_.binary(op.opcode, a.high, b.high)};
      case Shl: {
        const uint64_t count = constantBits(op.operand(1)).value_or(kNarrowBits);
        if (count >= kNarrowBits) throw Unbounded{};
        return {apply(Shl, a.low, int64_t(count)), product(a.high, b_.integer(zero->type.dtype, 1 << count))};
      }
      default: throw Unbounded{};
    }
  }

  // The index of a rising `for`, or a scalar to which each of its trips adds something.
  Span ofCarried(Value& value, const IndexMap& place) {
    Op* loop = value.block()->parent();
    if (!loop || !loop->is(For) || loop->get(attr::down) != 0 || !value.type.isScalar()) throw Unbounded{};
    const Span start = of(loop->operand(arg::start), place), step = of(loop->operand(arg::step), place);
    Value* stop = b_.binary(Max, of(loop->operand(arg::stop), place).high, apply(Add, start.low, 1));
    Value* lastTrip = b_.binary(Div, apply(Sub, b_.binary(Sub, stop, start.low), 1), positive(step.low));
    const auto advanced = [&](Span first, Span each) {
      Value* trips = converted(point(lastTrip), each.high->type.dtype).high;
      return Span{first.low, checked(b_.binary(Add, first.high, product(each.high, trips)))};
    };
    if (value.index() == 0) return advanced(start, step);

    const Carried carried{*loop, size_t(value.index() - 1)};
    const Op* next = carried.next()->def();
    if (!next || (!next->is(Add) && !next->is(AddPtr))) throw Unbounded{};
    const size_t own = next->operand(0) == &value ? 0 : 1;
    if (next->operand(own) != &value) throw Unbounded{};
    const Span each = of(next->operand(1 - own), place);
    return advanced(of(carried.initial(), place), next->is(AddPtr) ? inBytes(each, value.type) : each);
  }

  static int bitsOf(DType dtype) { return dtype == DType::U32 ? kNarrowBits : kWideBits; }
  static Span point(Value* value) { return {value, value}; }

  Span sum(Span a, Span b) { return {b_.binary(Add, a.low, b.low), checked(b_.binary(Add, a.high, b.high))}; }
  Span difference(Span a, Span b) { return {checked(b_.binary(Sub, a.low, b.high)), b_.binary(Sub, a.high, b.low)}; }
  Span hull(Span a, Span b) { return {b_.binary(Min, a.low, b.low), b_.binary(Max, a.high, b.high)}; }

  Span inBytes(Span elements, const Type& pointer) {
    const auto scaled = [&](Value* end) { return apply(Mul, b_.cast(end, DType::U64), byteSize(pointer.dtype)); };
    return {scaled(elements.low), scaled(elements.high)};
  }

  Span converted(Span span, DType dtype) {
    if (bitWidth(dtype) < bitWidth(span.high->type.dtype)) requireWithin(kNarrowBits, span.high);
    return {b_.cast(span.low, dtype), b_.cast(span.high, dtype)};
  }

  // Only of 32 bits of each factor, which takes one instruction.
  Value* times(Value* a, Value* b) {
    const auto lowHalf = [&](Value* factor) { return b_.cast(b_.cast(factor, DType::U32), factor->type.dtype); };
    Value* first = lowHalf(a);
    return b_.binary(Mul, first, lowHalf(b));
  }

  Value* product(Value* a, Value* b) {
    if (a->type.dtype == DType::U32) {
      requireWithin(0, b_.binary(MulHigh, a, b));
    } else {
      requireWithin(kNarrowBits, b_.binary(Or, a, b));
    }
    return checked(times(a, b));
  }

  Value* positive(Value* value) {
    checked(apply(Sub, value, 1));
    return value;
  }

  Value* checked(Value* value) {
    requireWithin(bitsOf(value->type.dtype), value);
    return value;
  }

  void requireWithin(int bits, Value* value) {
    Value*& gathered = gathered_[{value->type.dtype, bits}];
    gathered = gathered ? b_.binary(Or, gathered, value) : value;
  }

  Value* apply(Opcode opcode, Value* a, int64_t b) { return b_.binary(opcode, a, b_.integer(a->type.dtype, b)); }

  Op& holder_;
  Builder b_;
  std::set<Placed> masks_;
  std::map<Placed, Value*> limits_;
  std::map<Placed, Span> spans_;
  std::map<std::pair<DType, int>, Value*> gathered_;  // by the type, and by how many low bits may be set
};

}  // namespace

ByteRange computeByteRange(const Op& access, bool isMasked, Op& holder) {
  try {
    return Bounder(holder).run(access, isMasked);
  } catch (const Unbounded&) {
    return allOfMemory(holder);
  }
}

ByteRange allOfMemory(Op& before) {
  Builder builder = Builder::before(before);
  return {builder.integer(DType::U64, 0), builder.integer(DType::U64, -1)};
}

}  // namespace tegula
