// What the driver tells of itself and of a GPU, for reports. Asking opens no context.
#pragma once

#include <cstdint>
#include <string>

namespace tegula::cuda {

// The newest CUDA that the driver serves, as 1000 * major + 10 * minor.
int driverVersion();

struct Datasheet {
  std::string name;
  int capability, multiprocessors;
  int64_t hertz, memoryBytesPerSecond;  // at the highest clocks
  int64_t cacheBytes;                   // of L2
};

Datasheet datasheetOf(int ordinal);

}  // namespace tegula::cuda
