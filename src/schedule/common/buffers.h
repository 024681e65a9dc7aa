// Buffers in shared memory, with their slots and views.
#pragma once

#include "ir/builder.h"

namespace tegula {

// The allocation that a buffer is a slot or a view of.
Value* allocationOf(Value* buffer);

int64_t bufferBytes(const Value* buffer);

Value* slotOf(Builder builder, Value* buffer, Value* number);
Value* viewOf(Builder builder, Value* buffer, const std::vector<int64_t>& order);

// Gives the users of `tile` what `slot` holds. Those that only stage it for a dot take the slot itself.
void readFromSlot(Value* tile, Value* slot);

}  // namespace tegula
