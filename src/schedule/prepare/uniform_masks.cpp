#include "schedule/prepare/uniform_masks.h"

#include <algorithm>

#include "analysis/tile_forms.h"

namespace tegula {
namespace {

constexpr int kMaxDepth = 32, kMaxVisits = 256;  // these bound the time and the code for one mask
constexpr int64_t kMaxSpread = 1 << 30;          // below 2^32, so that ends in order cannot have gone all the way round

bool keepsElements(const Op& op) {
  return op.is(Opcode::Broadcast) || op.is(Opcode::Reshape) || op.is(Opcode::Permute) || op.is(Opcode::Hint);
}

bool isNegation(const Op& op) { return op.is(Opcode::Xor) && constantBits(op.operand(1)) == 1; }

// What a product or a shift multiplies its first operand by.
std::optional<int64_t> factorOf(const Op& op) {
  const std::optional<int64_t> constant = constantInteger(op.operand(1));
  if (!constant || *constant < -kMaxSpread || *constant > kMaxSpread) return std::nullopt;
  if (op.is(Opcode::Mul)) return constant;
  return *constant >= 0 && *constant < 30 ? std::optional(int64_t(1) << *constant) : std::nullopt;
}

Value* both(Builder& builder, Value* a, Value* b) { return a && b ? builder.binary(Opcode::And, a, b) : a ? a : b; }

// The number of a loop's last trip, where its bounds are a constant apart.
std::optional<int64_t> lastTripOf(const Op& loop, Forms& forms) {
  if (!loop.is(Opcode::For)) return std::nullopt;
  const Polynomial span = forms.of(loop.operand(arg::stop)).value - forms.of(loop.operand(arg::start)).value;
  const int64_t step = constantInteger(loop.operand(arg::step)).value_or(0), length = span.asNumber().value_or(0);
  return step > 0 && length > 0 ? std::optional((length - 1) / step) : std::nullopt;
}

// Whether, overflow aside, every trip has an element on the wrong side, as a tile on the diagonal has.
bool alwaysFails(const Op& comparison, bool wanted) {
  Forms forms;
  Polynomial bound;  // which is to be negative
  try {
    const Form a = forms.of(comparison.operand(0)), b = forms.of(comparison.operand(1));
    if (!a.provisos.empty() || !b.provisos.empty()) return false;
    bound = a.value - b.value - (comparison.is(Opcode::Le) ? 1 : 0);
  } catch (const Obstacle&) {
    return false;
  }
  if (!wanted) bound = -bound - 1;
  WideInt worst = 0;  // the greatest element, in the trip where that is least
  for (const auto& [atoms, factor] : bound.terms()) {
    if (atoms.size() > 1) return false;
    if (atoms.empty()) {
      worst += factor;
    } else if (const Atom atom = forms.atoms[atoms[0]]; atom.kind == Atom::Kind::Index) {
      worst += WideInt(std::max<int64_t>(factor, 0)) * (atom.extent - 1);
    } else if (atom.kind != Atom::Kind::Trip) {
      return false;
    } else if (factor < 0) {
      const std::optional<int64_t> last = lastTripOf(*atom.value->block()->parent(), forms);
      if (!last) return false;
      worst += WideInt(factor) * *last;
    }
  }
  return worst >= 0;
}

}  // namespace

bool UniformMasks::canTest(Value* mask, bool wanted, int depth) {
  if (depth == 0) visits_ = 0;
  const Op* op = mask->def();
  if (!op || depth >= kMaxDepth || ++visits_ > kMaxVisits) return false;
  if (op->is(Opcode::Splat)) return constantBits(mask) != (wanted ? 0 : 1);
  if (keepsElements(*op) || isNegation(*op)) return canTest(op->operand(0), wanted != isNegation(*op), depth + 1);
  if (op->is(Opcode::And) || op->is(Opcode::Or)) {
    const bool first = canTest(op->operand(0), wanted, depth + 1), second = canTest(op->operand(1), wanted, depth + 1);
    return visits_ <= kMaxVisits && (op->is(Opcode::And) == wanted ? first && second : first || second);
  }
  return (op->is(Opcode::Lt) || op->is(Opcode::Le)) && spreadOf(op->operand(0), 0) && spreadOf(op->operand(1), 0) &&
         !alwaysFails(*op, wanted);
}

Value* UniformMasks::test(Builder& builder, Value* mask, bool wanted) {
  const Op& op = *mask->def();
  if (op.is(Opcode::Splat))
    return wanted ? op.operand(0) : builder.binary(Opcode::Xor, op.operand(0), builder.integer(DType::I1, 1));
  if (keepsElements(op) || isNegation(op)) return test(builder, op.operand(0), wanted != isNegation(op));
  if (op.is(Opcode::And) || op.is(Opcode::Or)) {
    const bool needsBoth = op.is(Opcode::And) == wanted;
    Values tests;
    for (Value* part : op.operands()) {
      if (needsBoth || canTest(part, wanted)) tests.push_back(test(builder, part, wanted));
    }
    return tests.size() == 1 ? tests[0] : builder.binary(needsBoth ? Opcode::And : Opcode::Or, tests[0], tests[1]);
  }
  Known known;
  const Ends lower = orderedEndsOf(builder, op.operand(wanted ? 0 : 1), known);
  const Ends upper = orderedEndsOf(builder, op.operand(wanted ? 1 : 0), known);
  Value* areApart = builder.binary(op.is(Opcode::Lt) == wanted ? Opcode::Lt : Opcode::Le, lower.last, upper.first);
  return both(builder, both(builder, lower.areRight, upper.areRight), areApart);
}

std::optional<int64_t> UniformMasks::spreadOf(const Value* tile, int depth) {
  if (const auto found = spreads_.find(tile); found != spreads_.end()) return found->second;
  const Type& type = tile->type;
  const bool isFollowed = tile->def() && depth < kMaxDepth && isInteger(type.dtype) && bitWidth(type.dtype) >= 32;
  const std::optional<int64_t> spread = isFollowed ? deriveSpread(*tile->def(), depth + 1) : std::nullopt;
  return spreads_[tile] = spread && *spread <= kMaxSpread ? spread : std::nullopt;
}

std::optional<int64_t> UniformMasks::deriveSpread(const Op& op, int depth) {
  using enum Opcode;
  if (op.is(Splat)) return 0;
  if (op.is(Arange) || op.is(Rem) || op.is(And)) {
    const Interval range = ranges_.of(op.result());
    return int64_t(std::min<WideInt>(range.high - range.low, kMaxSpread + 1));
  }
  if (keepsElements(op) || op.is(Cast)) return spreadOf(op.operand(0), depth);
  if (op.operands().size() != 2 || !op.hasAll(Pure | Elementwise)) return std::nullopt;
  const std::optional<int64_t> a = spreadOf(op.operand(0), depth), b = spreadOf(op.operand(1), depth);
  if (!a || !b) return std::nullopt;
  switch (op.opcode) {
    case Add:
    case Sub: return *a + *b;
    case Min:
    case Max: return std::max(a, b);
    case Mul:
    case Shl: return factorOf(op) ? std::optional(*a * std::abs(*factorOf(op))) : std::nullopt;
    case Div:
    case Shr: return op.operand(1)->definedBy(Splat) ? a : std::nullopt;
    default: return std::nullopt;
  }
}

UniformMasks::Ends UniformMasks::endsOf(Builder& builder, const Value* tile, Known& known) {
  if (const auto found = known.find(tile); found != known.end()) return found->second;
  const Ends ends = deriveEnds(builder, *tile->def(), known);
  return known[tile] = ends;
}

UniformMasks::Ends UniformMasks::orderedEndsOf(Builder& builder, const Value* tile, Known& known) {
  Ends ends = endsOf(builder, tile, known);
  if (spreadOf(tile, 0) != 0)
    ends.areRight = both(builder, ends.areRight, builder.binary(Opcode::Le, ends.first, ends.last));
  return ends;
}

UniformMasks::Ends UniformMasks::deriveEnds(Builder& builder, const Op& op, Known& known) {
  using enum Opcode;
  const DType dtype = op.type().dtype;
  if (op.is(Splat)) return {op.operand(0), op.operand(0)};
  if (op.is(Arange) || op.is(Rem) || op.is(And)) {
    const Interval range = ranges_.of(op.result());
    return {builder.integer(dtype, int64_t(range.low)), builder.integer(dtype, int64_t(range.high))};
  }
  if (keepsElements(op)) return endsOf(builder, op.operand(0), known);

  const bool widens = op.is(Cast) && bitWidth(dtype) > bitWidth(op.operand(0)->type.dtype);
  const bool needsOrder = widens || op.is(Min) || op.is(Max) || op.is(Div) || op.is(Shr);
  const auto in = [&](size_t i) {
    return needsOrder ? orderedEndsOf(builder, op.operand(i), known) : endsOf(builder, op.operand(i), known);
  };
  Ends a = in(0);
  if (op.is(Cast)) return {builder.cast(a.first, dtype), builder.cast(a.last, dtype), a.areRight};
  Ends b = in(1);
  if (op.is(Sub)) std::swap(b.first, b.last);
  if (op.is(Mul) && *factorOf(op) < 0) std::swap(a.first, a.last);
  if (op.is(Mul) || op.is(Shl)) b.first = b.last = builder.integer(dtype, *constantInteger(op.operand(1)));
  if (op.is(Div)) b.areRight = builder.binary(Lt, builder.integer(dtype, 0), b.first);
  return {builder.binary(op.opcode, a.first, b.first), builder.binary(op.opcode, a.last, b.last),
          both(builder, a.areRight, b.areRight)};
}

}  // namespace tegula
