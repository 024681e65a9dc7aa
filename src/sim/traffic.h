// Counts what one warp-wide access costs in global sectors and in passes through the banks of shared memory.
#pragma once

#include "sim/machine.h"

namespace tegula::sim {

class Traffic {
 public:
  explicit Traffic(int bytesPerLane) : bytes_(bytesPerLane) {}

  void add(int lane, const Place& place) {
    if (place.space == Space::Global) global_[globalCount_++] = place.address;
    if (place.space != Space::Shared) return;
    shared_[lane] = uint32_t(place.address);
    sharedLanes_ |= Lanes(1) << lane;
  }

  void count(Warp& warp);

 private:
  void countSectors(Tally& tally, uint64_t origin);
  void countWavefronts(Tally& tally) const;

  int bytes_;
  int globalCount_ = 0;
  Lanes sharedLanes_ = 0;
  std::array<uint64_t, kWarpSize> global_;
  std::array<uint32_t, kWarpSize> shared_;
};

// For the rows of a TMA box.
void countSpans(std::span<const Span> spans, Warp& warp);

}  // namespace tegula::sim
