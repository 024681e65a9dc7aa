// The read-modify-write operations of atom, red and TMA reductions.
#pragma once

#include "sim/decoder.h"

namespace tegula::sim {

enum class AtomicOperation { Add, Min, Max, And, Or, Xor, Increment, Decrement, Exchange, CompareAndSwap };

AtomicOperation takeAtomicOperation(Decoder& decoder);

// What memory holds afterwards. `c` is the new value of a compare-and-swap.
uint64_t applyAtomic(AtomicOperation operation, const FloatMode& mode, uint64_t old, uint64_t b, uint64_t c = 0);

}  // namespace tegula::sim
