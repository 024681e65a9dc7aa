#include "schedule/common/queries.h"

#include <algorithm>
#include <unordered_set>

#include "ir/inline_ptx.h"
#include "target/target.h"

namespace tegula {

namespace {

void append(Values& values, const Values& more) { values.insert(values.end(), more.begin(), more.end()); }

}  // namespace

bool isInnermostFor(const Op& op) {
  return op.is(Opcode::For) && std::ranges::none_of(op.region().walk(), [](const Op* inner) { return isLoop(*inner); });
}

std::optional<Carried> carriedAs(const Value& value) {
  Op* loop = value.def() ? nullptr : value.block()->parent();
  const int index = value.index() - (loop && loop->is(Opcode::For) ? 1 : 0);
  return loop && isLoop(*loop) && index >= 0 ? std::optional(Carried{*loop, size_t(index)}) : std::nullopt;
}

int64_t stepsOf(const Op& dot) {
  const Type& a = dot.operand(arg::a)->type;
  return a.shape.back() * a.elementBytes() / kMmaDepthBytes;
}

bool isOfScalars(Op& op) {
  const auto isScalar = [](const Value* value) { return value->type.isScalar(); };
  return isRemovable(op) && std::ranges::all_of(withNested(op), [&](const Op* inner) {
           return std::ranges::all_of(inner->operands(), isScalar) && std::ranges::all_of(inner->results(), isScalar);
         });
}

bool makesOperand(const Op& op) {
  if (op.results().empty() || !op.type().isTile()) return false;
  return std::ranges::any_of(op.result()->users(), [&](const Op* user) {
    return user->is(Opcode::DotAsync) && user->operand(arg::a) == op.result();
  });
}

bool threadsMeetAt(const Op* op) {
  return op->is(Opcode::Reduce) || op->is(Opcode::Scan) || op->is(Opcode::ReadShared) || op->is(Opcode::Dot) ||
         isDot(*op);
}

Op* loopAround(const Op& op) {
  Op* loop = op.parent();
  while (loop && !isLoop(*loop)) loop = loop->parent();
  return loop;
}

bool shareLoop(const Op& a, const Op& b) {
  const auto outermost = [](const Op* op) {
    while (const Op* loop = loopAround(*op)) op = loop;
    return op;
  };
  return loopAround(a) && outermost(&a) == outermost(&b);
}

bool precedes(const Op& earlier, const Op& later) {
  for (const Op* holder = &earlier; holder; holder = holder->parent()) {
    for (const Op* next = holder->next(); next; next = next->next()) {
      if (next->contains(later)) return true;
    }
    // The body of a `while` follows its condition.
    const Op* parent = holder->parent();
    if (parent && parent->is(Opcode::While) && holder->block() == &parent->region(0) && parent->contains(later))
      return true;
  }
  return false;
}

Values conditionsOf(const Op& op) {
  if (op.is(Opcode::While)) return op.region(0).yield().operands();
  return {op.operands().begin(), op.is(Opcode::For) ? op.operands().begin() + 3 : op.operands().end()};
}

std::vector<Op*> dependenciesOf(const Values& values) {
  std::vector<Op*> ops;
  std::unordered_set<const Value*> seen;
  for (Values pending = values; !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    Op* op = value->def() ? value->def() : value->block()->parent();
    if (!op || !seen.insert(value).second) continue;
    ops.push_back(op);
    append(pending, conditionsOf(*op));
    append(pending, sourcesOf(*value));
  }
  return ops;
}

std::vector<Op*> dependenciesOf(const Op& op) {
  Values values = op.operands();
  for (const Op* outer = op.parent(); outer; outer = outer->parent()) append(values, conditionsOf(*outer));
  return dependenciesOf(values);
}

bool dependsOnThread(const Values& values) {
  return std::ranges::any_of(dependenciesOf(values), [](const Op* op) { return differsByThread(*op); });
}

bool roundsAsItCombines(const Op& op) {
  const auto rounds = [](const Op* inner) {
    using enum Opcode;
    constexpr Opcode kExact[] = {Const, Min, Max, Abs, Neg, Select, Bitcast, If};
    return !inner->results().empty() && isFloat(inner->type().dtype) && std::ranges::count(kExact, inner->opcode) == 0;
  };
  return (op.is(Opcode::Reduce) || op.is(Opcode::Scan)) && std::ranges::any_of(op.region().walk(), rounds);
}

bool isInProducer(const Op& op) {
  const Op* inner = &op;
  while (inner->parent() && !inner->parent()->is(Opcode::Roles)) inner = inner->parent();
  return inner->parent() && inner->block() == &inner->parent()->region(1);
}

Op* rolesOf(const Function& function) {
  Op* last = function.body().yield().previous();
  return last && last->is(Opcode::Roles) ? last : nullptr;
}

std::vector<Op*> withNested(Op& op) {
  std::vector<Op*> ops{&op};
  for (const Block* region : op.regions()) {
    const std::vector<Op*> inner = region->walk();
    ops.insert(ops.end(), inner.begin(), inner.end());
  }
  return ops;
}

Op& ancestorIn(const Block& block, Op& op) {
  Op* ancestor = &op;
  while (ancestor && ancestor->block() != &block) ancestor = ancestor->parent();
  TEGULA_CHECK(ancestor != nullptr);
  return *ancestor;
}

}  // namespace tegula
