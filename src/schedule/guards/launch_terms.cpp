#include "schedule/guards/launch_terms.h"

#include <algorithm>

#include "analysis/counters.h"
#include "analysis/flow.h"
#include "support/bits.h"

namespace tegula {
namespace {

using Kind = Term::Kind;

// Each launch evaluates every term. This also bounds the recursion.
constexpr size_t kMaxValues = 512;

int bitsOf(const Value& value) { return bitWidth(value.type.dtype); }
bool holdsSigned(const Value& value) { return !value.type.isPointer && isSigned(value.type.dtype); }

std::optional<uint64_t> shiftCount(const Op& shift) {
  const std::optional<uint64_t> count = constantBits(shift.operand(1));
  return count && *count < bitsOf(*shift.result()) - 1 ? count : std::nullopt;
}

bool hasExactTerm(const Op& op) {
  using enum Opcode;
  if (op.is(Shl) || op.is(Shr)) return shiftCount(op).has_value();
  constexpr Opcode kExact[] = {Const, NumPrograms, Add, Sub, Mul, Div, Rem, Min, Max, Cast, Hint};
  return std::ranges::count(kExact, op.opcode) > 0;
}

}  // namespace

int64_t divisorOfTerm(int term, const LaunchPlan& plan, const Function& function) {
  constexpr int64_t kEnough = 1 << 20;
  const auto [kind, a, b, bits] = plan.terms[term];
  const auto of = [&](int64_t operand) { return divisorOfTerm(int(operand), plan, function); };
  switch (kind) {
    case Term::Kind::Range: return a == b ? int64_t(1) << std::countr_zero(uint64_t(a | kEnough)) : 1;
    case Term::Kind::Argument: return function.divisorOf(a);
    case Term::Kind::Mul: return std::min(of(a) * of(b), kEnough);
    case Term::Kind::Add:
    case Term::Kind::Sub:
    case Term::Kind::Min:
    case Term::Kind::Max: return std::min(of(a), of(b));
    default: return 1;
  }
}

bool isKnownAtLaunch(const Value* value) {
  std::vector<const Value*> inputs{value};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Op* op = inputs[i]->def();
    if (i >= kMaxValues / 4 || !holdsSigned(*inputs[i])) return false;
    if (op ? !hasExactTerm(*op) : inputs[i]->block()->parent() != nullptr) return false;
    for (const Value* operand : op ? op->operands() : Values{}) {
      if (std::ranges::count(inputs, operand) == 0) inputs.push_back(operand);
    }
  }
  return true;
}

bool LaunchTerms::requireNonNegative(const Value* value) {
  known_.clear();
  return guard(termOf(value));
}

LaunchTerms::Index LaunchTerms::termOf(const Value* value) {
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  if (known_.size() >= kMaxValues) return std::nullopt;
  known_[value] = std::nullopt;
  const Index term = holdsSigned(*value) ? translate(*value) : std::nullopt;
  return known_[value] = term ? term : provedRange(*value);
}

LaunchTerms::Index LaunchTerms::translate(const Value& value) {
  if (value.definedBy(Opcode::If)) {
    const Values sources = sourcesOf(value);
    const Index first = termOf(sources[0]);
    return combine(Kind::Between, first, termOf(sources[1]), bitsOf(value));
  }
  if (value.def() && !value.definedBy(Opcode::For)) return translateOp(*value.def());
  const Op* owner = value.def() ? value.def() : value.block()->parent();
  if (!owner) return add({Kind::Argument, value.index(), 0, bitsOf(value)});
  const std::optional<Counter> counter = risingCounterOf(*owner);
  if (!owner->is(Opcode::For) && !(counter && value.block() == &owner->region(1))) return std::nullopt;
  const Block& body = *owner->regions().back();
  if (&value == body.argument(counter ? counter->index : 0)) return loopIndex(*owner);
  const Values& siblings = value.def() ? owner->results() : body.arguments();
  const Index term = carried_ ? carried_(siblings[value.index()]) : std::nullopt;
  return combine(Kind::Between, term, term, bitsOf(value));  // which may not fit
}

LaunchTerms::Index LaunchTerms::translateOp(const Op& op) {
  const int bits = bitsOf(*op.result());
  const auto binary = [&](Kind kind, size_t first = 0) {
    const Index a = termOf(op.operand(first));
    return combine(kind, a, termOf(op.operand(first + 1)), bits);
  };
  // A branch's condition may prove a dividend's sign, which its term does not know.
  const auto isNatural = [&] { return ranges_.ofOperand(op, 0).isNonNegative(); };
  const auto divide = [&](Kind kind, Index divisor) {
    const Index dividend = termOf(op.operand(0));
    return combine(kind, isNatural() ? combine(Kind::Max, dividend, number(0, bits), bits) : dividend, divisor, bits);
  };
  switch (op.opcode) {
    case Opcode::Const: return number(*constantInteger(op.result()), bits);
    case Opcode::Arange: return add({Kind::Range, op.get(attr::start), op.get(attr::start) + op.type().size() - 1});
    case Opcode::ProgramId: return add({Kind::ProgramId, op.get(attr::axis)});
    case Opcode::NumPrograms: return add({Kind::NumPrograms, op.get(attr::axis)});
    case Opcode::Add: return binary(Kind::Add);
    case Opcode::Sub: return binary(Kind::Sub);
    case Opcode::Mul: return binary(Kind::Mul);
    case Opcode::Div: return divide(Kind::Div, termOf(op.operand(1)));
    case Opcode::Rem: return divide(Kind::Rem, termOf(op.operand(1)));
    case Opcode::Min: return binary(Kind::Min);
    case Opcode::Max: return binary(Kind::Max);
    case Opcode::Join: return binary(Kind::Between);
    case Opcode::Select: return binary(Kind::Between, 1);
    case Opcode::Shr: return shiftCount(op) ? divide(Kind::Shr, termOf(op.operand(1))) : std::nullopt;
    case Opcode::And: {
      const int64_t mask = constantInteger(op.operand(1)).value_or(0);
      const bool isRemainder = mask > 0 && mask < INT32_MAX && isPowerOfTwo(mask + 1);
      return isRemainder && isNatural() ? divide(Kind::Rem, number(mask + 1, bits)) : std::nullopt;
    }
    case Opcode::Shl: {
      const Index factor = shiftCount(op) ? number(int64_t(1) << *shiftCount(op), bits) : std::nullopt;
      return combine(Kind::Mul, termOf(op.operand(0)), factor, bits);
    }
    case Opcode::Cast: {
      const Index source = termOf(op.operand(0));
      return combine(Kind::Between, source, source, bits);  // which may not fit
    }
    default: return op.is(Opcode::Hint) || op.hasAll(Rearranges) ? termOf(op.operand(0)) : std::nullopt;
  }
}

// The index lies between the bounds if the step points the right way and the last one does not wrap.
LaunchTerms::Index LaunchTerms::loopIndex(const Op& loop) {
  const std::optional<Counter> counter = risingCounterOf(loop);
  const Value* first = counter ? loop.operand(counter->index) : loop.operand(arg::start);
  const int bits = bitsOf(*first);
  const Index start = termOf(first), stop = termOf(counter ? counter->stop : loop.operand(arg::stop)),
              step = counter ? number(counter->step, bits) : termOf(loop.operand(arg::step));
  if (!start || !stop || !step) return std::nullopt;
  const bool falls = loop.get(attr::down) != 0;
  const Index zero = number(0, bits);
  const Index last = combine(Kind::Add, stop, number(falls ? 1 : -1, bits), bits);
  const Index beyond = combine(Kind::Add, combine(falls ? Kind::Min : Kind::Max, last, zero, bits), step, bits);
  for (const Index& signedAsStep : {step, beyond})
    guard(falls ? combine(Kind::Sub, zero, signedAsStep, bits) : signedAsStep);
  return falls ? combine(Kind::UpTo, last, start, bits) : combine(Kind::UpTo, start, last, bits);
}

LaunchTerms::Index LaunchTerms::provedRange(const Value& value) {
  const Interval range = ranges_.of(&value);
  if (value.type.isPointer || !isInteger(value.type.dtype) || range.low < 0 || range.high != int32_t(range.high)) {
    return std::nullopt;
  }
  return add({Kind::Range, int64_t(range.low), int64_t(range.high)});
}

LaunchTerms::Index LaunchTerms::add(Term term) {
  if (term.kind == Kind::Range) term.bits = 64;  // so that numbers of all widths are shared
  return plan_.addTerm(term);
}

LaunchTerms::Index LaunchTerms::combine(Kind kind, Index a, Index b, int bits) {
  return a && b ? add({kind, *a, *b, bits}) : std::nullopt;
}

bool LaunchTerms::guard(Index term) {
  const auto isSame = [&](const Guard& other) { return other.term == term && other.choice.empty(); };
  if (term && std::ranges::none_of(plan_.guards, isSame)) plan_.guards.push_back({*term});
  return term.has_value();
}

}  // namespace tegula
