#include "sim/traffic.h"

#include <algorithm>

namespace tegula::sim {
namespace {

constexpr int kSectorBytes = 32, kBanks = 32, kBankBytes = 4;

// The host aligns an array to 16 bytes and a GPU to a whole sector, so sectors are counted from the array's start.
uint64_t originOf(const Warp& warp) { return warp.device.memory.startOfLatest() / kChunkBytes * kChunkBytes; }

}  // namespace

void Traffic::count(Warp& warp) {
  if (globalCount_ > 0) countSectors(warp.tally(), originOf(warp));
  if (sharedLanes_ != 0) countWavefronts(warp.tally());
}

void Traffic::countSectors(Tally& tally, uint64_t origin) {
  const auto end = global_.begin() + globalCount_;
  if (!std::is_sorted(global_.begin(), end)) std::sort(global_.begin(), end);
  int64_t addresses = 0;
  for (int i = 0; i < globalCount_; ++i) {
    addresses += i == 0 || global_[i] != global_[i - 1];
    tally.sectors += i == 0 || (global_[i] - origin) / kSectorBytes != (global_[i - 1] - origin) / kSectorBytes;
  }
  tally.fewestSectors += ceilDiv(addresses * bytes_, kSectorBytes);
}

// Lanes are served in phases of 128 bytes. A phase takes as many passes as its busiest bank has distinct words.
// Accesses are aligned, so the first word of each stands for all its words.
void Traffic::countWavefronts(Tally& tally) const {
  const int lanesPerPhase = kBanks * kBankBytes / std::max(bytes_, kBankBytes);
  for (int first = 0; first < kWarpSize; first += lanesPerPhase) {
    std::array<std::array<uint32_t, kWarpSize>, kBanks> words;
    std::array<uint8_t, kBanks> counts = {};
    int passes = 0;
    for (const int lane : EachLane{sharedLanes_ & Lanes(lowMask(lanesPerPhase) << first)}) {
      const uint32_t word = shared_[lane] / kBankBytes, bank = word % kBanks;
      const auto end = words[bank].begin() + counts[bank];
      if (std::find(words[bank].begin(), end, word) != end) continue;
      *end = word;
      passes = std::max<int>(passes, ++counts[bank]);
    }
    tally.wavefronts += passes;
    tally.conflicts += std::max(passes - 1, 0);
  }
}

void countSpans(std::span<const Span> spans, Warp& warp) {
  Tally& tally = warp.tally();
  uint64_t bytes = 0, lastSector = ~uint64_t(0);
  for (const Span& span : spans) {
    const uint64_t offset = span.address - originOf(warp);
    const uint64_t first = offset / kSectorBytes, last = (offset + span.bytes - 1) / kSectorBytes;
    tally.sectors += int64_t(last - first) + (first != lastSector);
    lastSector = last;
    bytes += span.bytes;
  }
  tally.fewestSectors += ceilDiv(int64_t(bytes), kSectorBytes);
}

}  // namespace tegula::sim
