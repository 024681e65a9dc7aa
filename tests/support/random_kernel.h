// Random kernels of index arithmetic, with rearrangements, branches and loops.
#pragma once

#include "ir/ir.h"

namespace tegula::testing {

// Stores a few random values. It never divides by zero, unless an argument is zero.
std::unique_ptr<Function> randomKernel(unsigned seed);

// How many to try: TEGULA_RANDOM_KERNELS, or as many as take a second or two.
unsigned randomKernelCount();

// Arguments for such kernels: small ones, and ones that make sums wrap.
const std::vector<std::vector<int64_t>>& awkwardArguments();

}  // namespace tegula::testing
