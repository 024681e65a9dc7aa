#include "analysis/range.h"

#include <algorithm>
#include <limits>

#include "analysis/counters.h"
#include "analysis/flow.h"
#include "support/bits.h"

namespace tegula {
namespace {

constexpr int kMaxInt = std::numeric_limits<int32_t>::max();

bool holdsIntegers(const Type& type) { return !type.isPointer && isInteger(type.dtype); }
Interval spanOf(std::initializer_list<WideInt> ends) { return {std::min(ends), std::max(ends)}; }
Interval unite(Interval a, Interval b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }
WideInt magnitude(Interval a) { return std::max(-a.low, a.high); }
Interval truth(bool always, bool never) { return {always ? 1 : 0, never ? 0 : 1}; }

// Promises that contradict each other are ignored, so that no interval is empty.
Interval narrow(Interval a, Interval b) {
  const Interval both{std::max(a.low, b.low), std::min(a.high, b.high)};
  return both.low <= both.high ? both : a;
}

// The results below are mathematical: the caller sees whether they fit the type. Empty means anything.
using Result = std::optional<Interval>;

Result multiply(Interval a, Interval b) {
  if (std::max(magnitude(a), magnitude(b)) > WideInt(1) << 63) return std::nullopt;
  return spanOf({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
}

Interval divide(Interval a, Interval b) {
  if (b.low < 0 || b.high == 0) return {-magnitude(a), magnitude(a)};
  b.low = std::max<WideInt>(b.low, 1);
  return spanOf({a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high});
}

Interval remainder(Interval a, Interval b) {
  const WideInt most = std::max<WideInt>(magnitude(b) - 1, 0);
  return {std::clamp<WideInt>(a.low, -most, 0), std::clamp<WideInt>(a.high, 0, most)};
}

Result bitwise(Opcode opcode, Interval a, Interval b) {
  if (opcode == Opcode::And) {
    if (a.low < 0) std::swap(a, b);
    return a.low < 0 ? Result() : Interval{0, b.low < 0 ? a.high : std::min(a.high, b.high)};
  }
  if (a.low < 0 || b.low < 0) return std::nullopt;
  const WideInt high = lowMask(int(std::bit_width(uint64_t(a.high | b.high))));
  return Interval{opcode == Opcode::Or ? std::max(a.low, b.low) : 0, high};
}

Result shift(Opcode opcode, Interval a, Interval count) {
  if (count.low < 0 || count.high > 63) return opcode == Opcode::Shr ? unite(a, {0, 0}) : Result();
  const int least = int(count.low), most = int(count.high);
  if (opcode == Opcode::Shl) return multiply(a, {WideInt(1) << least, WideInt(1) << most});
  return spanOf({a.low >> least, a.low >> most, a.high >> least, a.high >> most});
}

Result binary(Opcode opcode, Interval a, Interval b) {
  const bool areEqual = a.isSingle() && a == b, areApart = a.high < b.low || b.high < a.low;
  switch (opcode) {
    case Opcode::Add: return Interval{a.low + b.low, a.high + b.high};
    case Opcode::Sub: return Interval{a.low - b.high, a.high - b.low};
    case Opcode::Mul: return multiply(a, b);
    case Opcode::Div: return divide(a, b);
    case Opcode::Rem: return remainder(a, b);
    case Opcode::And:
    case Opcode::Or:
    case Opcode::Xor: return bitwise(opcode, a, b);
    case Opcode::Shl:
    case Opcode::Shr: return shift(opcode, a, b);
    case Opcode::Min: return Interval{std::min(a.low, b.low), std::min(a.high, b.high)};
    case Opcode::Max: return Interval{std::max(a.low, b.low), std::max(a.high, b.high)};
    case Opcode::Eq: return truth(areEqual, areApart);
    case Opcode::Ne: return truth(areApart, areEqual);
    case Opcode::Lt: return truth(a.high < b.low, a.low >= b.high);
    case Opcode::Le: return truth(a.high <= b.low, a.low > b.high);
    case Opcode::Join:
    case Opcode::Concat: return unite(a, b);
    default: return std::nullopt;
  }
}

// The index stays on its side of `stop`, and moves away from `start` unless a step can wrap.
Interval indexOf(const Op& loop, const Type& type, Interval start, Interval stop, Interval step) {
  const Interval all = Interval::ofType(type);
  if (!isSigned(type.dtype)) return all;
  if (loop.get(attr::down) != 0) {
    const bool falls = step.high <= 0 && stop.low + 1 + step.low >= all.low;
    return narrow(all, {stop.low + 1, falls ? start.high : all.high});
  }
  const bool rises = step.low >= 0 && stop.high - 1 + step.high <= all.high;
  return narrow(all, {rises ? start.low : all.low, stop.high - 1});
}

}  // namespace

Interval Interval::ofType(const Type& type) {
  const WideInt count = WideInt(1) << (type.isPointer ? 64 : bitWidth(type.dtype));
  return !type.isPointer && isSigned(type.dtype) ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

Ranges::Ranges(const Function& function) : entries_(function.valueCount()) { visit(function.body()); }

Interval Ranges::of(const Value* value) const { return at(value, -1); }

Interval Ranges::ofOperand(const Op& op, size_t i) const {
  const int id = op.result()->id();
  return at(op.operand(i), id < entries_.size() ? entries_[id].position : -1);
}

Interval Ranges::at(const Value* value, int position) const {
  if (value->id() >= entries_.size() || entries_[value->id()].position < 0) return Interval::ofType(value->type);
  const Entry& entry = entries_[value->id()];
  const auto later = std::ranges::upper_bound(entry.changes, position, {}, &Change::position);
  return later == entry.changes.begin() ? entry.interval : std::prev(later)->interval;
}

void Ranges::define(const Value* value, Interval interval) {
  const Interval all = Interval::ofType(value->type);
  const bool fits = holdsIntegers(value->type) && all.low <= interval.low && interval.high <= all.high;
  entries_[value->id()].interval = fits ? interval : all;
  entries_[value->id()].position = position_;
}

void Ranges::visit(const Block& block) {
  for (const Value* argument : block.arguments()) {
    if (entries_[argument->id()].position < 0) define(argument, Interval::ofType(argument->type));
  }
  Narrowed narrowed;
  if (const Op* branch = block.parent(); branch && branch->is(Opcode::If)) {
    ++position_;
    assume(branch->operand(arg::condition), &block == &branch->region(0), narrowed);
  }
  for (const Op* op = block.first(); op; op = op->next()) {
    ++position_;
    if (op->is(Opcode::Assume)) assume(op->operand(arg::condition), true, narrowed);
    if (!op->regions().empty()) {
      visitRegions(*op);
    } else if (!op->results().empty()) {
      const Interval interval = compute(*op);
      for (const Value* result : op->results()) {
        define(result, op->results().size() == 1 || op->is(Opcode::Split) ? interval : Interval::ofType(result->type));
      }
    }
  }
  ++position_;
  for (; !narrowed.empty(); narrowed.pop_back())
    entries_[narrowed.back().first->id()].changes.push_back({position_, narrowed.back().second});
}

void Ranges::visitRegions(const Op& op) {
  if (op.is(Opcode::For)) {
    const auto bound = [&](size_t i) { return at(op.operand(i), position_); };
    define(op.region().argument(0), indexOf(op, op.operand(0)->type, bound(0), bound(1), bound(2)));
  } else if (const std::optional<Counter> counter = risingCounterOf(op)) {
    const Interval start = at(op.operand(counter->index), position_), stop = at(counter->stop, position_);
    define(op.region(1).argument(counter->index),
           indexOf(op, counter->stop->type, start, stop, {counter->step, counter->step}));
  }
  for (const Block* region : op.regions()) visit(*region);
  for (const Value* result : op.results()) {
    const Values sources = sourcesOf(*result);
    define(result, sources.empty() ? Interval::ofType(result->type) : unite(of(sources[0]), of(sources[1])));
  }
}

void Ranges::assume(const Value* condition, bool holds, Narrowed& narrowed) {
  const Op* test = condition->def();
  if (!test || test->operands().size() != 2 || !holdsIntegers(test->operand(0)->type)) return;
  const Value *a = test->operand(0), *b = test->operand(1);
  if (test->is(holds ? Opcode::And : Opcode::Or)) {
    assume(a, holds, narrowed);
    if (b != a) assume(b, holds, narrowed);
    return;
  }
  const bool areEqual = test->is(holds ? Opcode::Eq : Opcode::Ne);
  if (!test->is(Opcode::Lt) && !test->is(Opcode::Le) && !areEqual) return;
  if (!holds) std::swap(a, b);
  const Interval left = at(a, position_), right = at(b, position_);
  const int gap = test->is(holds ? Opcode::Lt : Opcode::Le) ? 1 : 0;
  const auto record = [&](const Value* value, Interval interval) {
    const Interval before = at(value, position_);
    entries_[value->id()].changes.push_back({position_, narrow(before, interval)});
    narrowed.emplace_back(value, before);
  };
  record(a, areEqual ? right : Interval{left.low, right.high - gap});
  record(b, areEqual ? left : Interval{left.low + gap, right.high});
}

Interval Ranges::compute(const Op& op) const {
  const Interval all = Interval::ofType(op.type());
  if (!holdsIntegers(op.type()) || (!op.operands().empty() && !holdsIntegers(op.operand(0)->type))) return all;
  const auto in = [&](size_t i) { return at(op.operand(i), position_); };
  switch (op.opcode) {
    case Opcode::Const: {
      const int64_t bits = op.get(attr::bits);
      return spanOf({all.low < 0 ? WideInt(signExtend(bits, bitWidth(op.type().dtype))) : WideInt(uint64_t(bits))});
    }
    case Opcode::Arange: return {op.get(attr::start), op.get(attr::start) + op.type().size() - 1};
    case Opcode::ProgramId: return {0, kMaxInt - 1};
    case Opcode::NumPrograms: return {1, kMaxInt};
    case Opcode::Abs: return {0, magnitude(in(0))};
    case Opcode::Select: return unite(in(1), in(2));
    case Opcode::Hint: return op.get(attr::nonNegative) != 0 ? narrow(in(0), {0, all.high}) : in(0);
    case Opcode::Cast:
    case Opcode::Bitcast:
    case Opcode::Convert:
    case Opcode::Gather: return in(0);
    default:
      if (op.operands().size() == 2) return binary(op.opcode, in(0), in(1)).value_or(all);
      return op.hasAll(Rearranges) ? in(0) : all;
  }
}

}  // namespace tegula
