// What mma.sync and wgmma share: the layouts of their registers, and the product itself.
//
// Operands become floats, which hold every input and every integer sum of one instruction exactly.
#pragma once

#include "sim/machine.h"

namespace tegula::sim {

bool isMatrixInput(Type type);  // f64 is not: it needs more than floats
bool isAccumulatorOf(Type accumulator, Type input);

// Decodes `count` adjacent elements into every `stride`th float.
void decodeElements(Type type, const void* bytes, int count, float* out, int stride);

// Reads a warp's A fragment into rows of `depth` floats.
void readFragmentA(const Warp& warp, std::span<const Reg> registers, Type type, int depth, float* a);

// Row-major; `columns` is a multiple of 8.
void multiply(const float* a, const float* b, float* product, int rows, int columns, int depth);

struct Accumulator {
  Type type;
  std::vector<Reg> registers;
};

// to = product + from, where the lanes in `adding` add and the others overwrite.
void accumulate(Warp& warp, const Accumulator& to, const Accumulator& from, Lanes adding, const float* product,
                int columns, bool saturate);

}  // namespace tegula::sim
