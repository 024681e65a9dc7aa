#include "cuda/gpu.h"

#include <map>
#include <mutex>

#include "support/error.h"

namespace tegula::cuda {
namespace {

Gpu describe(int ordinal) {
  const Driver& api = driver();
  int device = 0;
  check(api.device(&device, ordinal), format("open GPU $0", ordinal));
  const auto attribute = [&](DeviceAttribute which) {
    int value = 0;
    check(api.deviceAttribute(&value, which, device), "query the GPU");
    return value;
  };
  ContextHandle context = nullptr;
  check(api.retainContext(&context, device), format("open GPU $0", ordinal));
  return {.ordinal = ordinal,
          .capability = 10 * attribute(DeviceAttribute::CapabilityMajor) + attribute(DeviceAttribute::CapabilityMinor),
          .multiprocessors = attribute(DeviceAttribute::Multiprocessors),
          .sharedBytesPerBlock = attribute(DeviceAttribute::SharedBytesOptIn),
          .context = context};
}

}  // namespace

int gpuCount() {
  try {
    int count = 0;
    return driver().deviceCount(&count) == kSuccess ? count : 0;
  } catch (const UserError&) {
    return 0;
  }
}

const Gpu& gpuAt(int ordinal) {
  static std::mutex mutex;
  static std::map<int, Gpu> known;
  const std::lock_guard lock(mutex);
  auto found = known.find(ordinal);
  if (found == known.end()) found = known.emplace(ordinal, describe(ordinal)).first;
  return found->second;
}

int currentGpu() {
  // Asking without a context would fail, which compute-sanitizer counts among a program's errors.
  ContextHandle context = nullptr;
  if (driver().currentContext(&context) != kSuccess || !context) return 0;
  int device = 0;
  return driver().currentDevice(&device) == kSuccess ? device : 0;
}

void waitForCurrentGpu() {
  ContextHandle current = nullptr;
  check(driver().currentContext(&current), "find the current GPU");
  if (current) check(driver().synchronize(), "finish the GPU's work");
}

int gpuHolding(Address address) {
  int ordinal = 0;
  check(driver().pointerAttribute(&ordinal, PointerAttribute::DeviceOrdinal, address), "find the GPU of an array");
  return ordinal;
}

std::optional<Address> addressFrom(const Gpu& gpu, Address address) {
  const ContextScope scope(gpu);
  Address mapped = 0;
  const Result result = driver().pointerAttribute(&mapped, PointerAttribute::DevicePointer, address);
  if (result == kInvalidValue) return std::nullopt;
  check(result, "look up an array's memory");
  return mapped;
}

ContextScope::ContextScope(const Gpu& gpu) {
  const Driver& api = driver();
  ContextHandle current = nullptr;
  check(api.currentContext(&current), "find the current GPU");
  if (current == gpu.context) return;
  check(api.setContext(gpu.context), "switch GPUs");
  // A thread without a context is on the first GPU already, and CUDA's runtime would give it this very context.
  if (current || gpu.ordinal != 0) displaced_ = current;
}

ContextScope::~ContextScope() {
  if (displaced_) driver().setContext(*displaced_);
}

}  // namespace tegula::cuda
