// Finds the pattern of each value, in the order of the text. A loop is walked until its carried values settle.
#include "analysis/alignment.h"

#include <algorithm>

#include "analysis/flow.h"
#include "analysis/pattern_axes.h"
#include "analysis/range.h"
#include "support/bits.h"
#include "target/target.h"

namespace tegula {
namespace {

constexpr int kMaxDivisorBits = 30;
constexpr uint32_t kAllBits = ~0u;

bool holdsFloats(const Type& type) { return !type.isPointer && isFloat(type.dtype); }

Pattern constantPattern(const Type& type, uint64_t bits) {
  Pattern pattern = unknownPattern(type, kAllBits);
  pattern.setBase(pattern.width, bits);
  return pattern;
}

Pattern arangePattern(const Op& op) {
  Pattern pattern = constantPattern(op.type(), op.get(attr::start));
  for (size_t bit = 0; bit < pattern.steps.size(); ++bit) pattern.steps[bit].size = int64_t(1) << bit;
  return pattern;
}

void doubtOutside(Pattern& pattern, uint32_t keptBits) {
  for (size_t bit = 0; bit < pattern.steps.size(); ++bit) {
    if ((keptBits >> bit & 1) == 0) pattern.doubt(bit);
  }
}

// Each element comes from `a` or from `b`, and the choice does not depend on `steadyBits`.
Pattern choice(const Pattern& a, const Pattern& b, uint32_t steadyBits) {
  Pattern either = meet(a, b);
  doubtOutside(either, steadyBits);
  for (size_t bit = 0; bit < either.steps.size(); ++bit) {
    const Step &first = a.steps[bit], &second = b.steps[bit];
    const Step& moving = first.isFlat() ? second : first;
    if ((first.isFlat() || second.isFlat()) && moving.size != 0) either.steps[bit] = {Step::Likely, moving.size};
  }
  return either;
}

// `a < b` cannot change while `a` stays in an aligned block and `b` is the first value of one, nor while `b` stays in a
// block and `a` is the last value of one.
uint32_t steadyBitsOfLess(const Pattern& a, const Pattern& b) {
  return (a.flatBits(b.lowZeros()) & b.flatBits()) | (b.flatBits(a.lowOnes()) & a.flatBits());
}

class PatternFinder {
 public:
  PatternFinder(const Function& function, std::vector<Pattern>& patterns) : ranges_(function), patterns_(patterns) {
    for (const Value* parameter : function.parameters()) {
      const Type& type = parameter->type;
      at(parameter) = unknownPattern(type);
      const auto divisor = uint64_t(function.divisorOf(parameter->index()));
      if (!holdsFloats(type)) at(parameter).setBase(std::max(std::countr_zero(divisor), log2Ceil(unitOf(type))), 0);
    }
    visit(function.body());
  }

 private:
  Pattern& at(const Value* value) const { return patterns_[value->id()]; }
  const Pattern& in(const Op& op, size_t i = 0) const { return at(op.operand(i)); }

  void visit(const Block& block) {
    for (const Op* op = block.first(); op; op = op->next()) {
      if (!op->regions().empty()) {
        visitRegions(*op);
      } else if (op->is(Opcode::Split)) {
        visitSplit(*op);
      } else {
        for (const Value* result : op->results()) {
          at(result) = op->results().size() == 1 ? compute(*op) : unknownPattern(result->type);
        }
      }
    }
  }

  void visitRegions(const Op& op) {
    if (isLoop(op)) return visitLoop(op);
    for (const Block* region : op.regions()) {
      for (const Value* argument : region->arguments()) at(argument) = unknownPattern(argument->type);
      visit(*region);
    }
    for (const Value* result : op.results()) {
      const Values sources = sourcesOf(*result);
      at(result) = sources.empty() ? unknownPattern(result->type) : meet(at(sources[0]), at(sources[1]));
    }
  }

  // The result holds what is known of a carried value so far. That only shrinks, also from one visit to the next, so
  // nested loops settle together.
  void visitLoop(const Op& loop) {
    if (loop.is(Opcode::For)) {
      Pattern& index = at(loop.region().argument(0)) = in(loop, 0);
      index.setBase(std::min(index.knownBits, in(loop, 2).lowZeros()), index.residue);
    }
    weakenCarried(loop, 0);
    do {
      for (const Block* region : loop.regions()) {
        const size_t first = region->arguments().size() - loop.results().size();
        for (const Value* result : loop.results()) at(region->argument(first + result->index())) = at(result);
        visit(*region);
      }
    } while (weakenCarried(loop, 1));
  }

  // Takes in the initial values (0) or the next ones (1), and returns whether that lost any fact.
  bool weakenCarried(const Op& loop, size_t source) {
    bool changed = false;
    for (const Value* result : loop.results()) {
      const Pattern& incoming = at(sourcesOf(*result)[source]);
      Pattern weaker = at(result).width == 0 ? incoming : meet(at(result), incoming);
      changed |= weaker != at(result);
      at(result) = std::move(weaker);
    }
    return changed;
  }

  void visitSplit(const Op& op) {
    Pattern half = in(op);
    const Step step = half.steps[0];
    half.steps.erase(half.steps.begin());
    at(op.result(0)) = half;
    if (step.isProved()) half.setBase(half.knownBits, half.residue + step.size);
    at(op.result(1)) = std::move(half);
  }

  Pattern join(const Op& op) const {
    const Op* sum = op.operand(1)->definedBy(Opcode::Add);
    const bool isOffset =
        sum && isInteger(op.type().dtype) && sum->operand(0) == op.operand(0) && in(*sum, 1).isConstant();
    Pattern joined = isOffset ? in(op) : meet(in(op, 0), in(op, 1));
    const Step step = isOffset ? Step{Step::Proved, signExtend(in(*sum, 1).residue, joined.width)} : Step{};
    joined.steps.insert(joined.steps.begin(), op.operand(0) == op.operand(1) ? Step{Step::Proved, 0} : step);
    return joined;
  }

  Pattern compute(const Op& op) const {
    switch (op.opcode) {
      case Opcode::Const: return constantPattern(op.type(), op.get(attr::bits));
      case Opcode::Arange: return arangePattern(op);
      case Opcode::Splat:
      case Opcode::Broadcast:
      case Opcode::Reshape:
      case Opcode::Permute: return rearrange(op, in(op));
      case Opcode::Join: return join(op);
      case Opcode::Convert:
      case Opcode::Bitcast: return in(op);
      case Opcode::Hint: return hinted(op);
      case Opcode::Select: return choice(in(op, 1), in(op, 2), in(op).flatBits());
      case Opcode::AddPtr: return add(in(op), scale(resized(op, 1, 64), unitOf(op.type())));
      case Opcode::Load: return !isRemovable(op) ? unknownPattern(op.type()) : flatWhereOperandsAre(op);
      default: break;
    }
    if (!op.hasAll(Pure | Elementwise) || op.operands().empty()) return unknownPattern(op.type());
    if (holdsFloats(op.type()) || holdsFloats(op.operand(0)->type)) return flatWhereOperandsAre(op);
    const Interval range = ranges_.of(op.result());
    return range.isSingle() ? constantPattern(op.type(), uint64_t(range.low)) : integerArithmetic(op);
  }

  Pattern integerArithmetic(const Op& op) const {
    switch (op.opcode) {
      case Opcode::Add: return add(in(op, 0), in(op, 1));
      case Opcode::Sub: return add(in(op, 0), scale(in(op, 1), ~uint64_t(0)));
      case Opcode::Mul: return multiply(in(op, 0), in(op, 1));
      case Opcode::Div: return quotient(op);
      case Opcode::Rem: return remainder(op);
      case Opcode::And: return conjunction(op);
      case Opcode::Or:
      case Opcode::Xor: return disjunction(op);
      case Opcode::Shl:
      case Opcode::Shr: return shifted(op);
      case Opcode::Min:
      case Opcode::Max: return choice(in(op, 0), in(op, 1), in(op, 0).flatBits() & in(op, 1).flatBits());
      case Opcode::Lt: return unknownPattern(op.type(), steadyBitsOfLess(in(op, 0), in(op, 1)));
      case Opcode::Le: return unknownPattern(op.type(), steadyBitsOfLess(in(op, 1), in(op, 0)));
      case Opcode::Cast: return resized(op, 0, bitWidth(op.type().dtype));
      default: return flatWhereOperandsAre(op);
    }
  }

  Pattern flatWhereOperandsAre(const Op& op) const {
    uint32_t flat = kAllBits;
    for (const Value* operand : op.operands()) flat &= at(operand).flatBits();
    return unknownPattern(op.type(), flat);
  }

  // An operand, with only the steps that are true differences between its elements.
  Pattern unwrapped(const Op& op, size_t i) const {
    const Pattern& pattern = in(op, i);
    const Interval range = ranges_.ofOperand(op, i);
    const bool cannotWrap = range.high - range.low < WideInt(1) << (pattern.width - 1);
    return cannotWrap ? pattern : confine(pattern, pattern.width, pattern.width >= 32 ? Step::Wrapping : Step::Likely);
  }

  Pattern resized(const Op& op, size_t i, int width) const {
    return resize(width > in(op, i).width ? unwrapped(op, i) : in(op, i), width, isSigned(op.operand(i)->type.dtype));
  }

  // The exponent, if the divisor is a positive power of two.
  std::optional<int> divisorExponent(const Op& op) const {
    const Pattern& divisor = in(op, 1);
    if (!divisor.isConstant() || !isPowerOfTwo(signExtend(divisor.residue, divisor.width))) return std::nullopt;
    return divisor.lowZeros();
  }

  // Below zero, division rounds up, and a run that starts at a multiple of the divisor has two quotients.
  int ignorableBits(const Op& op) const { return ranges_.ofOperand(op, 0).isNonNegative() ? in(op, 1).lowZeros() : 0; }

  Pattern quotient(const Op& op) const {
    const std::optional<int> exponent = divisorExponent(op);
    if (exponent && std::max(ignorableBits(op), in(op).lowZeros()) >= *exponent) {
      return shiftRight(unwrapped(op, 0), *exponent, isSigned(op.type().dtype));
    }
    return unknownPattern(op.type(), in(op).flatBits(ignorableBits(op)) & in(op, 1).flatBits());
  }

  Pattern remainder(const Op& op) const {
    const std::optional<int> exponent = divisorExponent(op);
    if (exponent && ignorableBits(op) >= *exponent) return keepLowBits(in(op), *exponent);
    Pattern rest = confine(in(op), ignorableBits(op));
    doubtOutside(rest, in(op, 1).flatBits());
    rest.setBase(std::min(rest.knownBits, in(op, 1).lowZeros()), rest.residue);
    return rest;
  }

  Pattern conjunction(const Op& op) const {
    for (const size_t i : {0, 1}) {
      const Pattern& mask = in(op, i);
      if (mask.isConstant() && mask.residue == lowMask(mask.lowOnes())) {
        return keepLowBits(in(op, 1 - i), mask.lowOnes());
      }
    }
    const Pattern &a = in(op, 0), &b = in(op, 1);
    Pattern both = unknownPattern(op.type(), a.flatBits(b.lowZeros()) & b.flatBits(a.lowZeros()));
    both.setBase(std::max(a.lowZeros(), b.lowZeros()), 0);
    return both;
  }

  // Of operands that share no bit, this is their sum.
  Pattern disjunction(const Op& op) const {
    for (const size_t i : {0, 1}) {
      const Interval low = ranges_.ofOperand(op, i);
      if (low.isNonNegative() && low.high >> in(op, 1 - i).lowZeros() == 0) return add(in(op, 0), in(op, 1));
    }
    Pattern either = flatWhereOperandsAre(op);
    either.setBase(std::min(in(op, 0).lowZeros(), in(op, 1).lowZeros()), 0);
    return either;
  }

  Pattern shifted(const Op& op) const {
    const Pattern& count = in(op, 1);
    if (count.isConstant() && count.residue < count.width) {
      if (op.is(Opcode::Shl)) return scale(in(op), uint64_t(1) << count.residue);
      return shiftRight(unwrapped(op, 0), int(count.residue), isSigned(op.type().dtype));
    }
    Pattern moved = flatWhereOperandsAre(op);
    if (op.is(Opcode::Shl)) moved.setBase(in(op).lowZeros(), 0);
    return moved;
  }

  // Hints on hints are one promise: in `max_contiguous(multiple_of(x, 16), 16)`, only the runs start at multiples.
  Pattern hinted(const Op& op) const {
    std::vector<const Op*> chain{&op};
    while (const Op* inner = chain.back()->operand(0)->definedBy(Opcode::Hint)) chain.push_back(inner);
    const bool isUnfinished =
        !op.has(attr::contiguous) && std::ranges::any_of(op.result()->users(), [](const Op* user) {
          return user->is(Opcode::Hint) && user->has(attr::contiguous);
        });
    return isUnfinished ? in(op) : applyHints(chain, in(*chain.back()));
  }

  Ranges ranges_;
  std::vector<Pattern>& patterns_;
};

}  // namespace

Alignment::Alignment(const Function& function) : patterns_(function.valueCount()) {
  const PatternFinder finder(function, patterns_);
}

AxisFacts Alignment::along(const Value* value, int axis) const {
  const Type& type = value->type;
  TEGULA_CHECK(axis >= 0 && axis < std::max(type.rank(), 1));
  AxisFacts facts{.multipleOf = unitOf(type)};
  if (value->id() >= patterns_.size() || patterns_[value->id()].width == 0) return facts;

  const Pattern& pattern = patterns_[value->id()];
  const AxisBits bits(type, axis);
  facts.constant = int64_t(1) << bits.run(pattern, 0);
  if (holdsFloats(type)) return facts;
  const int rising = bits.run(pattern, unitOf(type));
  facts.contiguous = int64_t(1) << rising;
  facts.mostlyContiguous = int64_t(1) << bits.run(pattern, unitOf(type), Step::Likely);

  Pattern starts = pattern;
  starts.steps.erase(starts.steps.begin() + bits.first, starts.steps.begin() + bits.first + rising);
  facts.multipleOf = std::max(facts.multipleOf, int64_t(1) << std::min(starts.lowZeros(), kMaxDivisorBits));
  return facts;
}

int Alignment::accessWidth(const Value* pointers, const Value* mask, int axis) const {
  const AxisFacts facts = along(pointers, axis);
  const int64_t aligned = std::min<int64_t>(facts.multipleOf, kWidestBytes) / unitOf(pointers->type);
  const int64_t width = std::min(facts.contiguous, aligned);
  return int(mask ? std::min(width, along(mask, axis).constant) : width);
}

}  // namespace tegula
