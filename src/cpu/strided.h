// The one way that elements move between buffers: a copy over a box of indices, with a stride on each side of each
// axis.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tegula::cpu {

class StridedCopy {
 public:
  // Strides count elements, and may be zero or negative.
  struct Axis {
    int64_t extent, toStride, fromStride;
  };

  // The axes are listed from the outermost.
  StridedCopy(const std::vector<Axis>& axes, int elementBytes);

  void operator()(std::byte* to, const std::byte* from) const { copy(to, from, 0); }

 private:
  void copy(std::byte* to, const std::byte* from, size_t axis) const;

  std::vector<Axis> axes_;  // at least two
  int elementBytes_;
  void (*copyPlane_)(void* to, const void* from, const Axis* axes);
};

}  // namespace tegula::cpu
