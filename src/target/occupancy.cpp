#include "target/occupancy.h"

#include <algorithm>

#include "support/bits.h"

namespace tegula {

int sharedBytesFor(int blocks, const Target& target) {
  constexpr int kStepBytes = 256;
  return target.sharedBytesPerMultiprocessor / blocks / kStepBytes * kStepBytes - kReservedSharedBytes;
}

// Each of a multiprocessor's four quarters has its own registers.
int registersFor(int warps) {
  return grantedRegisters(kRegistersPerMultiprocessor / kWarpsPerGroup / kWarpSize / ceilDiv(warps, kWarpsPerGroup));
}

int grantedRegisters(int64_t available) {
  return int(std::min<int64_t>(available / kRegisterStep * kRegisterStep, kMostRegisters));
}

int mostBlocksOf(int warps, const Target& target) {
  return std::min(target.threadsPerMultiprocessor / (warps * kWarpSize), kMostResidentBlocks);
}

}  // namespace tegula
