// Tensor maps that the kernel builds, and the global memory that holds them.
#pragma once

#include "ptx/emitter.h"

namespace tegula::ptx {

// Emits all that one role runs, or a whole kernel. At its end, each warp that has built maps gives up their place.
void emitWithMaps(Emitter& e, const Block& block);

// For a copy whose map is built, by the warp that issues it. Builds the map where `mayBuild` holds, unless that is
// done, with the 128 bytes of shared memory at `staging`. Returns the map's address.
Reg buildMapOnce(Emitter& e, const Op& copy, Reg staging, Reg mayBuild);

// The coordinates that follow the copy's own, and lead from the map's base to the copy's pointer.
Regs pointerCoordinates(Emitter& e, const Op& copy);

}  // namespace tegula::ptx
