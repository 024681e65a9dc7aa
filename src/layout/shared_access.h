// How a tile in registers is best moved to or from a tile in shared memory.
#pragma once

#include "layout/algebra.h"

namespace tegula {

enum class Transfer { Read, Write, WriteWithoutMatrices };

struct SharedAccess {
  enum class Kind { Vector, Matrices, TransposedMatrices };  // ld/st, ldmatrix/stmatrix, and those with .trans

  Kind kind = Kind::Vector;
  Bases moved;          // the index bits that one instruction covers in one thread, in the order of its operands
  Bases threadOffsets;  // in bytes: the address that each thread gives, by the bits of its number
  int conflicts = 1;    // how many times over the busiest bank is used
  int cost = 0;         // of the whole tile, in about the cycles that a warp occupies the memory pipeline
};

SharedAccess planSharedAccess(const Layout& registers, const Layout& shared, int elementBytes, Transfer transfer);

// The byte offset of each bit of the index, so that `xorOf` gives that of any element.
Bases byteOffsets(const Layout& shared, int elementBytes);

}  // namespace tegula
