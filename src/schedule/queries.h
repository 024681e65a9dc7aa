// Questions about the IR that several passes ask.
#pragma once

#include "ir/ir.h"

namespace tegula {

inline bool isLoop(const Op& op) { return op.is(Opcode::For) || op.is(Opcode::While); }

inline bool isDot(const Op& op) {
  return op.is(Opcode::DotAsync) || op.is(Opcode::DotWarp) || op.is(Opcode::DotScalar);
}

// The op itself, then all that its regions hold.
std::vector<Op*> withNested(Op& op);

// The op of `block` that is or holds `op`.
Op& ancestorIn(const Block& block, Op& op);

// The allocation that a buffer is a slot or a view of.
Value* allocationOf(Value* buffer);

int64_t bufferBytes(const Type& buffer);

}  // namespace tegula
