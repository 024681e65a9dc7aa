#include "analysis/counters.h"

namespace tegula {
namespace {

constexpr size_t kMaxTests = 16;
constexpr int64_t kMaxStep = 1 << 30;

// A greater constant stands for no bound, in a loop that a `break` ends. Every guard against overflow would fail on it.
constexpr int64_t kFarthestStop = 1 << 20;

int64_t stepOf(const Block& body, size_t index) {
  const Op* next = body.yield().operand(index)->def();
  if (!next || (!next->is(Opcode::Add) && !next->is(Opcode::Sub)) || next->operand(0) != body.argument(index)) return 0;
  const int64_t amount = constantInteger(next->operand(1)).value_or(0);
  if (amount < -kMaxStep || amount > kMaxStep) return 0;
  return next->is(Opcode::Add) ? amount : -amount;
}

}  // namespace

Values testsOf(const Op& loop) {
  Values tests = loop.region(0).yield().operands();
  for (size_t i = 0; i < tests.size() && tests.size() < kMaxTests;) {
    if (const Op* both = tests[i]->definedBy(Opcode::And)) {
      tests[i] = both->operand(0);
      tests.push_back(both->operand(1));
    } else {
      ++i;
    }
  }
  return tests;
}

std::optional<Counter> counterOf(const Op& loop) {
  if (!loop.is(Opcode::While)) return std::nullopt;
  for (const Value* test : testsOf(loop)) {
    const Op* comparison = test->def();
    if (!comparison || (!comparison->is(Opcode::Lt) && !comparison->is(Opcode::Le))) continue;
    for (const size_t side : {0, 1}) {
      Value *counter = comparison->operand(side), *stop = comparison->operand(1 - side);
      const DType dtype = counter->type.dtype;
      if (counter->def() || counter->block() != &loop.region(0) || loop.defines(*stop)) continue;
      const int64_t step = isSigned(dtype) && bitWidth(dtype) >= 32 ? stepOf(loop.region(1), counter->index()) : 0;
      if (side == 0 ? step > 0 : step < 0)
        return Counter{size_t(counter->index()), stop, step, comparison->is(Opcode::Le)};
    }
  }
  return std::nullopt;
}

std::optional<Counter> risingCounterOf(const Op& loop) {
  const std::optional<Counter> counter = counterOf(loop);
  if (!counter || counter->step < 0 || counter->includesStop) return std::nullopt;
  return constantInteger(counter->stop).value_or(0) <= kFarthestStop ? counter : std::nullopt;
}

}  // namespace tegula
