// Tensor maps that the kernel builds, and the global memory that holds them.
#pragma once

#include "ptx/emitter.h"

namespace tegula::ptx {

// Emits all that one role runs, or a whole kernel. At its end, each warp that has built maps gives up their place.
void emitWithMaps(Emitter& e, const Block& block);

// The maps to build before this copy in: its own with those of the copies that follow it, or none if it is one of
// those.
std::vector<const Op*> mapsDueAt(const Op& copy);

// By the warp that issues their copies. Builds the maps where `mayBuild` holds, unless that is done, with the 128 bytes
// of shared memory at `staging`.
void buildMapsOnce(Emitter& e, const std::vector<const Op*>& maps, Reg staging, Reg mayBuild);

// The same in two steps, between which the maps travel to global memory. They are stale until the second has run.
Reg isStale(Emitter& e, const Op& map);
void publishMaps(Emitter& e, const std::vector<const Op*>& maps, Reg staging);
void acquireMaps(Emitter& e, const std::vector<const Op*>& maps);

// Of the map as it was last built.
Reg builtMapAddress(Emitter& e, const Op& map);

// The coordinates that follow the copy's own, and lead from the map's base to the copy's pointer.
Regs pointerCoordinates(Emitter& e, const Op& copy);

}  // namespace tegula::ptx
