// What the simulator keeps in the 128 bytes of a tensor map.
#pragma once

#include <string>

#include "sim/sim.h"
#include "sim/types.h"

namespace tegula::sim {

inline constexpr int kMostTensorDimensions = 5;

// All zeros is the state from which tensormap.replace builds one, and the fields are numbered as it numbers them.
struct TensorLayout {
  uint64_t base;
  std::array<uint64_t, kMostTensorDimensions> extents;
  std::array<uint64_t, kMostTensorDimensions - 1> strides;
  std::array<uint32_t, kMostTensorDimensions> box;
  std::array<uint8_t, kMostTensorDimensions> steps;
  uint8_t lastDimension, element, interleave, swizzle, fillWithNan;

  int rank() const { return lastDimension + 1; }
  int swizzleBytes() const { return swizzle == 0 ? 0 : 16 << swizzle; }
  Type type() const;

  // Empty where the map is valid.
  std::string complaint() const;
};
static_assert(sizeof(TensorLayout) <= sizeof(TensorMap));

// Where TMA and wgmma keep the byte that would otherwise be at `address`. A width of 0 moves nothing.
constexpr uint32_t swizzled(uint32_t address, int width, uint32_t firstRow = 0) {
  return width == 0 ? address : address ^ (((address >> 7) - firstRow) & (width / 16 - 1)) << 4;
}

}  // namespace tegula::sim
