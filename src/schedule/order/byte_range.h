// Computes, as the kernel runs, a range of bytes that holds all that an access touches.
#pragma once

#include "ir/ir.h"

namespace tegula {

// Two u64: the first byte, and the one after the last.
struct ByteRange {
  Value *start, *stop;
};

// Puts scalar code before `holder`, which is the access or holds it, and covers all the trips of loops in between.
// The range is all of memory where the address has no such bounds, or where an index is negative or overflows.
// Elements that are masked off count too, unless `isMasked`.
ByteRange computeByteRange(const Op& access, bool isMasked, Op& holder);

ByteRange allOfMemory(Op& before);

}  // namespace tegula
