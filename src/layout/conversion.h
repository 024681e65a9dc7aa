// How a tile is best moved from one layout in registers to another.
#pragma once

#include "layout/shared_access.h"

namespace tegula {

struct Conversion {
  enum class Kind {
    None,
    WithinWarps,  // each element is selected among the thread's own, or among shuffled ones
    ThroughShared,
  };

  Kind kind = Kind::None;
  int cost = 0;  // in the units of SharedAccess

  // Through shared memory, a large tile passes in rounds, one for each value of these bits of its index.
  uint32_t roundMask = 0;
  Layout shared;  // of one round
  int scratchBytes = 0;
};

// `write` says whether the GPU has stmatrix.
Conversion planConversion(const Layout& from, const Layout& to, int elementBytes, Transfer write);

// The layout of shared memory that `from` writes and `to` reads most cheaply.
Conversion planExchange(const Layout& from, const Layout& to, int elementBytes, Transfer write);

}  // namespace tegula
