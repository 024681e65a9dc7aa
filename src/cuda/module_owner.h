// Decides when a module may be unloaded.
//
// A graph may replay a launch at any time, so a module that one has captured stays for good. Any other may still be
// running when its owner dies, and that may be in the middle of a capture, which waiting would break. So it is only
// retired then. The first launch of a later module, if no graph captures it, waits for the GPU and unloads the retired
// ones, once there are many.
#pragma once

#include <atomic>

#include "cuda/gpu.h"

namespace tegula::cuda {

class ModuleOwner {
 public:
  ModuleOwner(const Gpu& gpu, ModuleHandle module) : gpu_(gpu), module_(module) {}
  ~ModuleOwner();
  ModuleOwner(const ModuleOwner&) = delete;
  ModuleOwner& operator=(const ModuleOwner&) = delete;

  ModuleHandle handle() const { return module_; }

  // The GPU's context must be current.
  void beforeLaunchOn(Stream stream) const;

 private:
  const Gpu& gpu_;
  ModuleHandle module_;
  mutable std::atomic<bool> wasLaunched_ = false, wasCaptured_ = false;
};

}  // namespace tegula::cuda
