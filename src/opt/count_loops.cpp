// Shows the analyses how a `while` advances, and makes it a `for` where it only counts.
//
//   while (%k = %first) { lt %k, %n }        for %k = %first to %n step 64
//   { ...; yield (add %k, 64) }        =>    { ... }
//
// A loop with a `break` or a `return` stays a `while`, whose test asks that a carried code is still as at first. The
// trip that leaves skips the steps of counters and pointers, but no later trip sees that. So the steps move out from
// under the branch, and only the loop's result keeps the value that it had.
#include <algorithm>
#include <map>

#include "analysis/counters.h"
#include "analysis/dead_code.h"
#include "analysis/range.h"
#include "ir/builder.h"
#include "opt/passes.h"
#include "support/bits.h"

namespace tegula {
namespace {

constexpr int kMaxStepOps = 32;

bool isPlain(const Op* op) { return op->is(Opcode::Yield) || (op->hasAll(Pure) && op->regions().empty()); }

// `a and b` is a branch, so that `b` is computed only if it matters. Pure ops can be computed in any case.
void flattenTests(const Op& loop) {
  std::vector<Op*> ops = loop.region(0).walk();
  std::ranges::reverse(ops);
  for (Op* op : ops) {
    const bool isBranch = op->is(Opcode::If);
    if ((!isBranch && !op->is(Opcode::Select)) || op->results().size() != 1 || op->type() != Type{DType::I1}) continue;
    const Values arms = isBranch ? sourcesOf(*op->result()) : Values{op->operand(1), op->operand(2)};
    if (constantBits(arms[1]) != 0 || (isBranch && !std::ranges::all_of(op->region(1).ops(), isPlain))) continue;
    if (isBranch && !std::ranges::all_of(op->region(0).ops(), isPlain)) continue;
    while (isBranch && op->region(0).first() != &op->region(0).yield()) op->region(0).first()->moveBefore(*op);
    op->replaceWith(Builder::before(*op).binary(Opcode::And, op->operand(0), arms[0]));
  }
}

struct Choice {
  Value* condition;
  Values arms;
};

std::optional<Choice> asChoice(const Value* value) {
  if (const Op* branch = value->definedBy(Opcode::If))
    return Choice{branch->operand(arg::condition), sourcesOf(*value)};
  const Op* select = value->definedBy(Opcode::Select);
  if (!select || !select->type().isScalar()) return std::nullopt;
  return Choice{select->operand(0), {select->operand(1), select->operand(2)}};
}

// The ways that the branches of a trip have gone, given that another trip follows.
class OnwardPath {
 public:
  explicit OnwardPath(const Op& loop) {
    for (Value* test : testsOf(loop)) {
      const auto [value, bits] = equalityOf(test, true);
      if (!value->def() && value->block() == &loop.region(0))
        learn(loop.region(1).yield().operand(value->index()), bits);
    }
  }

  std::optional<size_t> armOf(const Value* value) const {
    const std::optional<Choice> choice = asChoice(value);
    const auto known = choice ? conditions_.find(choice->condition) : conditions_.end();
    return known == conditions_.end() ? std::nullopt : std::optional<size_t>(known->second ? 0 : 1);
  }

  Value* follow(Value* value) const {
    while (const std::optional<size_t> arm = armOf(value)) value = asChoice(value)->arms[*arm];
    return value;
  }

 private:
  using Equality = std::pair<Value*, uint64_t>;

  // What it says that a condition holds, or does not.
  static Equality equalityOf(Value* condition, bool holds) {
    const Op* test = condition->definedBy(holds ? Opcode::Eq : Opcode::Ne);
    const bool isExact = test && isInteger(test->operand(0)->type.dtype) && constantBits(test->operand(1));
    return isExact ? Equality{test->operand(0), *constantBits(test->operand(1))} : Equality{condition, holds};
  }

  // Whether `bits` cannot have come from this arm.
  static bool rulesOut(const Choice& choice, size_t arm, uint64_t bits) {
    return constantBits(choice.arms[arm]).value_or(bits) != bits ||
           equalityOf(choice.condition, arm != 0) == Equality{choice.arms[arm], bits};
  }

  void learn(Value* value, uint64_t bits) {
    for (std::vector<Equality> pending{{value, bits}}; !pending.empty();) {
      const auto [known, knownBits] = pending.back();
      pending.pop_back();
      const std::optional<Choice> choice = asChoice(known);
      if (!choice || rulesOut(*choice, 0, knownBits) == rulesOut(*choice, 1, knownBits)) continue;
      const bool holds = rulesOut(*choice, 1, knownBits);
      if (conditions_.emplace(choice->condition, holds).second) pending.push_back(equalityOf(choice->condition, holds));
      pending.emplace_back(choice->arms[holds ? 0 : 1], knownBits);
    }
  }

  std::map<const Value*, bool> conditions_;
};

// Computes at the end of the body what `value` is on the onward path. Null if that takes more than a few pure ops.
Value* computeAtEnd(Value* value, const Op& loop, const OnwardPath& path, int& budget) {
  value = path.follow(value);
  const Op* op = value->def();
  if (!op || !loop.contains(*op)) return value;
  const bool isAtHand = op->parent() == &loop;
  const bool isStep = op->is(Opcode::Add) || op->is(Opcode::Sub) || op->is(Opcode::AddPtr);
  if (isAtHand && !isStep) return value;
  if (!isPlain(op) || op->results().size() != 1 || --budget < 0) return isAtHand ? value : nullptr;
  ValueMap operands;
  for (Value* operand : op->operands()) {
    Value* computed = computeAtEnd(operand, loop, path, budget);
    if (!computed) return isAtHand ? value : nullptr;
    operands.set(operand, computed);
  }
  if (isAtHand && operands(op->operands()) == op->operands()) return value;
  return Builder::before(loop.region(1).yield()).clone(*op, operands).result();
}

// Nothing sees what the other arms give, so they may as well leave the value as it is.
void keepOnOtherPaths(const Carried& carried, const OnwardPath& path) {
  Value* value = carried.next();
  while (const std::optional<size_t> arm = path.armOf(value)) {
    if (!value->definedBy(Opcode::If) || value->users().size() > 1) return;
    value->def()->region(1 - *arm).yield().setOperand(value->index(), carried.current());
    value = asChoice(value)->arms[*arm];
  }
}

void stepOnEveryPath(Op& loop) {
  if (!std::ranges::all_of(loop.region(0).ops(), isPlain)) return;
  const OnwardPath path(loop);
  Values flags;  // which tell whether to go on
  for (Value* test : testsOf(loop)) {
    const Op* op = test->def();
    flags.push_back(op && op->is(Opcode::Eq) ? op->operand(0) : test);
  }
  for (size_t i = 0, count = loop.results().size(); i < count; ++i) {
    const Carried old{loop, i};
    const Type& type = old.result()->type;
    const bool isIndex = type.isPointer || isInteger(type.dtype), isSeen = old.result()->isUsed();
    if (!isIndex || (isSeen && !type.isScalar()) || std::ranges::count(flags, loop.region(0).argument(i)) != 0)
      continue;
    int budget = kMaxStepOps;
    Value* next = computeAtEnd(old.next(), loop, path, budget);
    if (!next && !isSeen && type.isTile() && !loop.region(0).argument(i)->isUsed()) keepOnOtherPaths(old, path);
    if (!next || next == old.next()) continue;
    const Carried steady = addCarried(loop, old.initial());
    steady.body().yield().setOperand(steady.index, next);
    for (size_t region = 0; region < 2; ++region) old.arguments()[region]->replaceWith(steady.arguments()[region]);
  }
}

// A `for` ends at a step that overflows, and a `while` goes on. If the step is a power of two, it then never ends.
bool endsAsForDoes(const Counter& counter, const Ranges& ranges) {
  const Interval stop = ranges.of(counter.stop), all = Interval::ofType(counter.stop->type);
  return isPowerOfTwo(std::abs(counter.step)) ||
         (stop.high + counter.step <= all.high && stop.low + counter.step >= all.low);
}

// The counter is still carried, for its value after the loop.
void raiseToFor(Op& loop, const Counter& counter) {
  Builder builder = Builder::before(loop);
  const DType dtype = counter.stop->type.dtype;
  Value* stop = counter.stop;
  if (counter.includesStop) stop = builder.binary(Opcode::Add, stop, builder.integer(dtype, counter.step > 0 ? 1 : -1));
  Values operands{loop.operand(counter.index), stop, builder.integer(dtype, counter.step)};
  operands.insert(operands.end(), loop.operands().begin(), loop.operands().end());
  Op& raised = builder.op(Opcode::For, operands, typesOf(loop.results()));
  if (counter.step < 0) raised.set({attr::down, 1});
  Block& body = raised.addRegion({stop->type});
  for (Value* argument : loop.region(1).arguments()) {
    Value* carried = body.addArgument(argument->type);
    argument->replaceWith(argument->index() == counter.index ? body.argument(0) : carried);
  }
  for (Op* op : loop.region(1).ops()) op->moveTo(body);
  loop.replaceWith(raised.results());
}

}  // namespace

void countLoops(Function& function) {
  if (std::ranges::none_of(function.walk(), [](const Op* op) { return op->is(Opcode::While); })) return;
  removeDeadCode(function);
  for (Op* loop : function.walk()) {
    if (!loop->is(Opcode::While)) continue;
    flattenTests(*loop);
    stepOnEveryPath(*loop);
  }
  removeDeadCode(function);
  hoistInvariants(function);

  const Ranges ranges(function);
  for (Op* loop : function.walk()) {
    const std::optional<Counter> counter = counterOf(*loop);
    if (counter && testsOf(*loop).size() == 1 && std::ranges::all_of(loop->region(0).ops(), isPlain) &&
        endsAsForDoes(*counter, ranges))
      raiseToFor(*loop, *counter);
  }
}

}  // namespace tegula
