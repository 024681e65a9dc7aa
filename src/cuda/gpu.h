// The GPUs of this machine.
#pragma once

#include <optional>

#include "cuda/driver.h"

namespace tegula::cuda {

struct Gpu {
  int ordinal;
  int capability;  // 10 * major + minor
  int multiprocessors;
  int sharedBytesPerBlock;  // with the opt-in
  ContextHandle context;    // the primary one, which the frameworks use too
};

int gpuCount();  // 0 without a driver

// The first call for a GPU retains its context, for the life of the process.
const Gpu& gpuAt(int ordinal);

// The GPU of the calling thread's context, or the first where it has none.
int currentGpu();

// Returns at once where the calling thread has no context.
void waitForCurrentGpu();

// The GPU that holds this device memory.
int gpuHolding(Address address);

// The address at which a GPU reaches pinned host memory or a peer's memory, if it can.
std::optional<Address> addressFrom(const Gpu& gpu, Address address);

// Makes a GPU current on this thread, and then the one that was.
class ContextScope {
 public:
  explicit ContextScope(const Gpu& gpu);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  std::optional<ContextHandle> displaced_;
};

}  // namespace tegula::cuda
