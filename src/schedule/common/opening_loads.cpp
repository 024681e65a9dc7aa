#include "schedule/common/opening_loads.h"

#include <algorithm>

#include "schedule/common/global_access.h"
#include "schedule/common/queries.h"

namespace tegula {
namespace {

bool isPlainLoad(const Op* op) { return op->is(Opcode::Load) && op->type().isTile() && isRemovable(*op); }

bool isInLine(const Op* op) {
  return isPlainLoad(op) || (op->hasAll(Pure) && !op->hasAll(Scheduled) && op->regions().empty());
}

}  // namespace

OpeningLoads::OpeningLoads(const Function& function) {
  const std::vector<Op*> all = function.body().ops();
  const auto begin = std::ranges::find_if(all, isPlainLoad);
  ops.assign(begin, std::find_if_not(begin, all.end(), isInLine));
  const auto isLate = [&](const Value* value) { return late.contains(value->def()); };
  for (Op* op : ops) {
    if (isPlainLoad(op) && std::ranges::none_of(addressOperandsOf(*op), isLate)) independent.push_back(op);
    if (isPlainLoad(op) || std::ranges::any_of(op->operands(), isLate)) late.insert(op);
  }
}

}  // namespace tegula
