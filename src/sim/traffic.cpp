#include "sim/traffic.h"

#include <algorithm>

namespace tegula::sim {
namespace {

constexpr int kSectorBytes = 32, kBanks = 32, kBankBytes = 4;

}  // namespace

void Traffic::count(Tally& tally) {
  if (globalCount_ > 0) countSectors(tally);
  if (sharedLanes_ != 0) countWavefronts(tally);
}

void Traffic::countSectors(Tally& tally) {
  const auto end = global_.begin() + globalCount_;
  if (!std::is_sorted(global_.begin(), end)) std::sort(global_.begin(), end);
  int64_t addresses = 0;
  for (int i = 0; i < globalCount_; ++i) {
    addresses += i == 0 || global_[i] != global_[i - 1];
    tally.sectors += i == 0 || global_[i] / kSectorBytes != global_[i - 1] / kSectorBytes;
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

void countSpans(std::span<const Span> spans, Tally& tally) {
  uint64_t bytes = 0, lastSector = 0;
  for (const Span& span : spans) {
    const uint64_t first = span.address / kSectorBytes, last = (span.address + span.bytes - 1) / kSectorBytes;
    tally.sectors += int64_t(last - first) + (first != lastSector);
    lastSector = last;
    bytes += span.bytes;
  }
  tally.fewestSectors += ceilDiv(int64_t(bytes), kSectorBytes);
}

}  // namespace tegula::sim
