// Conversions of bf16 and fp8 for the GPUs that lack them, with the bits that the instructions give.
#pragma once

#include "ptx/emitter.h"

namespace tegula::ptx {

// Takes an f32 result rounded down and rounded up. Rounding what it gives to fewer bits rounds the exact result once.
Reg roundedToOdd(Writer& ptx, Reg down, Reg up);

Reg narrowToBFloat16(Emitter& e, Reg x, bool truncates);  // from f32

// From f32, to nearest and saturating.
Reg narrowToFloat8(Writer& ptx, Reg x, DType to);

// Two neighbours in a word of fp8, from byte 0 or 2 on, as a pair of f16. On any GPU.
Reg widenFloat8Pair(Emitter& e, Reg packed, int firstByte, DType from);

}  // namespace tegula::ptx
