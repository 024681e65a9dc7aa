#include "layout/layout.h"

#include <algorithm>

#include "layout/span.h"
#include "support/bits.h"
#include "support/format.h"

namespace tegula {

std::string toText(const Layout& layout) {
  if (layout.isShared()) return format("{offsets [$0]}", join(layout.offsets));
  return format("{regs [$0] lanes [$1] warps [$2]}", join(layout.regs), join(layout.lanes), join(layout.warps));
}

bool isValid(const Layout& layout, int indexBits) {
  const uint64_t all = lowMask(indexBits);
  if (layout.isShared()) {
    Span span;
    return layout.regs.empty() && layout.warps.empty() && int(layout.offsets.size()) == indexBits &&
           std::ranges::all_of(layout.offsets, [&](uint32_t basis) { return basis <= all && span.add(basis); });
  }
  if (layout.lanes.size() != 5 || !layout.offsets.empty()) return false;
  if (!std::ranges::is_sorted(layout.regs) || std::ranges::count(layout.regs, 0) != 0) return false;
  uint32_t seen = 0;
  for (const Bases* bases : {&layout.regs, &layout.lanes, &layout.warps}) {
    for (const uint32_t basis : *bases) {
      if (std::popcount(basis) > 1 || (seen & basis) != 0) return false;
      seen |= basis;
    }
  }
  return seen == all;
}

uint32_t xorOf(const Bases& bases, uint32_t place) {
  uint32_t index = 0;
  for (size_t bit = 0; bit < bases.size(); ++bit) {
    if ((place >> bit & 1) != 0) index ^= bases[bit];
  }
  return index;
}

}  // namespace tegula
