// What each GPU has.
#pragma once

#include <span>
#include <string_view>

namespace tegula {

inline constexpr int kWarpSize = 32;
inline constexpr int kWarpsPerGroup = 4;
inline constexpr int kMaxThreadsPerBlock = 1024;
inline constexpr int kRegistersPerMultiprocessor = 64 * 1024;

struct Target {
  std::string_view name;        // as users write it
  std::string_view ptxName;     // after `.target`
  std::string_view ptxVersion;  // the oldest that has all that we print
  int capability;               // 10 * major + minor
  int sharedBytesPerBlock;      // with the opt-in
  int sharedBytesPerMultiprocessor;
  int multiprocessors;  // of the flagship card; the driver knows the real number
  bool hasAsyncCopy;    // cp.async
  bool hasStoreMatrix;  // stmatrix
  bool hasWarpgroupMma;
  bool hasTensorMaps;  // TMA
};

std::span<const Target> allTargets();

// Both throw a UserError that lists the known targets.
const Target& targetNamed(std::string_view name);
const Target& targetWithCapability(int capability);

}  // namespace tegula
