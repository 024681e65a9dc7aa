#include "schedule/common/buffers.h"

#include "layout/algebra.h"

namespace tegula {

Value* allocationOf(Value* buffer) {
  while (!buffer->def()->operands().empty()) buffer = buffer->def()->operand(0);
  return buffer;
}

int64_t bufferBytes(const Value* buffer) { return buffer->type.slots * slotBytes(*buffer); }

Value* slotOf(Builder builder, Value* buffer, Value* number) {
  Type slot = buffer->type;
  slot.slots = 1;
  return builder.value(Opcode::Slot, {buffer, number}, slot);
}

Value* viewOf(Builder builder, Value* buffer, const std::vector<int64_t>& order) {
  Type viewed = buffer->type;
  for (int i = 0; i < viewed.rank(); ++i) viewed.shape[i] = buffer->type.shape[order[i]];
  const IndexMap toView = IndexMap::ofAxes(viewed.shape, buffer->type.shape, order).inverse();
  return builder.value(Opcode::View, {buffer}, viewed.withLayout(mapped(*viewed.layout, toView)),
                       {{attr::order, order}});
}

void readFromSlot(Value* tile, Value* slot) {
  for (Op* user : std::vector(tile->users())) {
    if (user->is(Opcode::WriteShared) && user->operand(arg::buffer)->type == slot->type) {
      Value* staged = user->operand(arg::buffer);
      user->erase();
      staged->def()->replaceWith(slot);
    } else if (user->is(Opcode::Permute)) {
      readFromSlot(user->result(), viewOf(Builder::before(*user), slot, user->get(attr::order)));
    }
  }
  tile->replaceWith(Builder::afterDefinition(*tile).value(Opcode::ReadShared, {slot}, tile->type));
}

}  // namespace tegula
