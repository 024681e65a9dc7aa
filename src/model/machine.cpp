#include "model/machine.h"

namespace tegula::model {
namespace {

struct Card {
  int capability;
  double gigahertz, flopsPerClock, gigabytesPerSecond, cacheMebibytes;
};

// A target without a row takes the one before it.
// clang-format off
constexpr Card kCards[] = {
    {75,  1.77,  1024, 672,  6},   // Titan RTX
    {80,  1.41,  2048, 2039, 40},  // A100
    {86,  1.70,  512,  936,  6},   // RTX 3090
    {89,  2.52,  512,  1008, 72},  // RTX 4090
    {90,  1.755, 4096, 3350, 50},  // H100
    {100, 1.85,  2048, 8000, 126}, // B200, through mma.sync
    {120, 2.41,  512,  1792, 96},  // RTX 5090
};
// clang-format on

}  // namespace

Machine::Machine(const Target& target) : target(&target), multiprocessors(target.multiprocessors) {
  const Card* card = kCards;
  for (const Card& each : kCards) card = each.capability <= target.capability ? &each : card;
  hertz = card->gigahertz * 1e9;
  flopsPerClock = card->flopsPerClock;
  memoryBytesPerSecond = card->gigabytesPerSecond * 1e9;
  cacheBytes = card->cacheMebibytes * (1 << 20);
}

}  // namespace tegula::model
