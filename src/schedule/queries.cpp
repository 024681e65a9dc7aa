#include "schedule/queries.h"

#include "layout/algebra.h"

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

Value* slotOf(Builder builder, Value* buffer, Value* number) {
  Type slot = buffer->type;
  slot.slots = 1;
  return builder.value(Opcode::Slot, {buffer, number}, slot);
}

Value* viewOf(Builder builder, Value* buffer, const std::vector<int64_t>& order) {
  Type viewed = buffer->type;
  for (int i = 0; i < viewed.rank(); ++i) viewed.shape[i] = buffer->type.shape[order[i]];
  const IndexMap toView = IndexMap::ofAxes(viewed.shape, buffer->type.shape, order).inverse();
  return builder.value(Opcode::View, {buffer}, viewed.withLayout(mapped(*viewed.layout, toView)), {{"order", order}});
}

void readFromSlot(Value* tile, Value* slot) {
  for (Op* user : std::vector(tile->users())) {
    if (user->is(Opcode::WriteShared) && user->operand(0)->type == slot->type) {
      Value* staged = user->operand(0);
      user->erase();
      staged->def()->replaceWith(slot);
    } else if (user->is(Opcode::Permute)) {
      readFromSlot(user->result(), viewOf(Builder::before(*user), slot, user->listAttr("order")));
    }
  }
  tile->replaceWith(Builder::afterDefinition(*tile).value(Opcode::ReadShared, {slot}, tile->type));
}

}  // namespace tegula
