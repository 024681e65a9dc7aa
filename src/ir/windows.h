// What the schedule and the emitter both know of windows, and of the maps that a kernel builds for them.
#pragma once

#include <algorithm>

#include "ir/ir.h"

namespace tegula {

// Any offset is two coordinates: its units of 16 bytes below 2^34, and its multiples of 2^34. TMA's sums wrap at 2^64.
inline constexpr int kUnitShift = 4, kHalfBits = 30;

struct MapElementInfo {
  std::string_view name;  // as the {element} of a build_map
  int bytes, ptxNumber;
};

// In the order of the driver, whose numbers are not all those of PTX.
inline constexpr MapElementInfo kMapElements[] = {{"u8", 1, 0},  {"u16", 2, 1},  {"u32", 4, 2}, {"i32", 4, 3},
                                                  {"u64", 8, 4}, {"i64", 8, 5},  {"f16", 2, 6}, {"f32", 4, 7},
                                                  {"f64", 8, 9}, {"bf16", 2, 10}};

inline const MapElementInfo& elementOf(const Op& buildMap) {
  return *std::ranges::find(kMapElements, buildMap.get(attr::element), &MapElementInfo::name);
}

// The build_map that a window names. Null for any other op, and where the launch encodes the map.
inline Op* builtMapOf(const Op& window) {
  if (!window.has(attr::built)) return nullptr;
  return window.operandsFrom(arg::coordinates)[window.get(attr::axes).size()]->def();
}

// Of a {checked} window: whether TMA does what the pointers would.
inline Value* validityOf(const Op& window) {
  return window.operandsFrom(arg::coordinates)[window.get(attr::axes).size() + window.get(attr::built)];
}

}  // namespace tegula
