#include "cuda/module_owner.h"

#include <map>
#include <mutex>
#include <vector>

namespace tegula::cuda {
namespace {

constexpr size_t kMostRetired = 256;  // on each GPU

struct Retired {
  std::mutex mutex;
  std::map<int, std::vector<ModuleHandle>> byGpu;
};

// Never freed, since kernels that are globals die in any order.
Retired& retired() {
  static Retired& all = *new Retired;
  return all;
}

void unloadIfMany(const Gpu& gpu) {
  std::vector<ModuleHandle> modules;
  if (const std::lock_guard lock(retired().mutex); retired().byGpu[gpu.ordinal].size() >= kMostRetired) {
    modules.swap(retired().byGpu[gpu.ordinal]);
  }
  // A context that has failed says so again to the launch that follows.
  if (modules.empty() || driver().synchronize() != kSuccess) return;
  for (ModuleHandle module : modules) driver().unloadModule(module);
}

}  // namespace

ModuleOwner::~ModuleOwner() {
  if (wasCaptured_) return;
  const std::lock_guard lock(retired().mutex);
  retired().byGpu[gpu_.ordinal].push_back(module_);
}

void ModuleOwner::beforeLaunchOn(Stream stream) const {
  if (wasCaptured_.load(std::memory_order_relaxed)) return;
  // No graph can capture the default stream.
  if (int status = 0; stream && (driver().isCapturing(stream, &status) != kSuccess || status != 0)) {
    wasCaptured_ = true;
  } else if (!wasLaunched_.load(std::memory_order_relaxed)) {
    wasLaunched_ = true;
    unloadIfMany(gpu_);
  }
}

}  // namespace tegula::cuda
