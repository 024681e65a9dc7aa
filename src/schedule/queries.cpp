#include "schedule/queries.h"

namespace tegula {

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

Value* allocationOf(Value* buffer) {
  while (!buffer->definedBy(Opcode::Alloc)) buffer = buffer->def()->operand(0);
  return buffer;
}

int64_t bufferBytes(const Type& buffer) { return buffer.slots * buffer.size() * buffer.elementBytes(); }

}  // namespace tegula
