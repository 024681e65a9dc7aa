#include "schedule/common/registers.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "schedule/common/queries.h"

namespace tegula {

int registersOf(const Value* tile) { return tile->type.layout->registerCount() * tile->type.elementBytes() / 4; }

int registersNeeded(const Block& body) {
  const std::vector<Op*> ops = body.ops();
  return registersNeeded(body, std::span(ops).first(ops.size() - 1));
}

// Indices and masks are mostly folded into instructions, and a shape op only keeps its operand alive.
int registersNeeded(const Block& body, std::span<Op* const> order) {
  std::vector<Op*> ops;
  for (Op* op : order) std::ranges::copy(withNested(*op), std::back_inserter(ops));
  ops.push_back(&body.yield());
  std::unordered_map<const Op*, size_t> positions;
  for (const Op* op : ops) positions.emplace(op, positions.size());
  const auto after = [&](const Op& op) { return ops[positions[op.regions().back()->last()] + 1]; };
  const std::function<size_t(const Value*)> endOf = [&](const Value* value) {
    size_t end = 0;
    for (Op* user : value->users()) {
      const Op& holder = ancestorIn(*value->block(), *user);
      end = std::max(end, positions[&holder == user ? user : after(holder)]);
      if (user->hasAny(Rearranges)) end = std::max(end, endOf(user->result()));
    }
    return end;
  };

  std::vector<int64_t> change(ops.size());
  const auto count = [&](const Values& values, const Op* from) {
    for (const Value* value : values) {
      const bool isData = isFloat(value->type.dtype) || (value->def() && isDot(*value->def()));
      if (!value->type.isTile() || value->type.isPointer || !isData || !value->isUsed()) continue;
      const int64_t bytes = int64_t(value->type.layout->registerCount()) * value->type.elementBytes();
      change[positions[from]] += bytes;
      change[std::max(endOf(value), positions[from])] -= bytes;
    }
  };
  for (const Op* op : ops) {
    for (const Block* region : op->regions()) count(region->arguments(), region->first());
    if (!op->hasAny(Rearranges)) count(op->results(), op->regions().empty() ? op : after(*op));
  }
  if (body.parent()) count(body.arguments(), ops[0]);
  std::partial_sum(change.begin(), change.end(), change.begin());
  return int(std::ranges::max(change) / 4 + kRegistersBesideTiles);
}

}  // namespace tegula
