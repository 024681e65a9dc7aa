// How warps share the partial results of a reduction or a scan.
#pragma once

#include "layout/algebra.h"

namespace tegula {

// A tile of partial results, before and after it passes through shared memory.
struct Partials {
  Layout written, read;
  uint32_t partMask = 0;  // the bits of its index that told the warps apart

  bool crossWarps() const { return partMask != 0; }
};

// Within each warp, `axis` is already reduced. The parts come back in registers or, where that would take many, in
// lanes that would otherwise hold copies. The other bits of the index keep their order.
Partials reductionPartials(const Layout& layout, uint32_t axis);

// A scan climbs the bits of its axis. Each thread needs the totals of all warps' segments, in registers: these are
// the bits from the lowest that a warp holds up, with the lower ones summed away.
Partials scanPartials(const Layout& layout, uint32_t axis);

}  // namespace tegula
