// The part of the CUDA driver's API that Tegula calls. It is declared here and opened at run time, so that building
// needs no toolkit and importing needs no GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "launch/plan.h"

namespace tegula::cuda {

using Result = int;
using Address = unsigned long long;
using ContextHandle = struct OpaqueContext*;
using ModuleHandle = struct OpaqueModule*;
using FunctionHandle = struct OpaqueFunction*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;

inline constexpr Result kSuccess = 0;
inline constexpr Result kInvalidValue = 1;
inline constexpr Result kInvalidImage = 200;
inline constexpr Result kNoBinaryForGpu = 209;
inline constexpr Result kInvalidPtx = 218;
inline constexpr Result kUnsupportedPtxVersion = 222;
inline constexpr Result kInvalidSource = 300;

enum class DeviceAttribute {
  Kilohertz = 13,
  Multiprocessors = 16,
  MemoryKilohertz = 36,
  MemoryBusBits = 37,
  CacheBytes = 38,
  CapabilityMajor = 75,
  CapabilityMinor = 76,
  SharedBytesOptIn = 97,
};
enum class FunctionAttribute { MaxThreads = 0, LocalBytes = 3, Registers = 4, MaxDynamicSharedBytes = 8 };
enum class PointerAttribute { DevicePointer = 3, DeviceOrdinal = 9 };
enum class JitOption { InfoLog = 3, InfoLogSize = 4, ErrorLog = 5, ErrorLogSize = 6, Verbose = 12, LineInfo = 13 };

struct LaunchAttribute {
  enum class Id { Cooperative = 2, DependentLaunch = 6 };
  Id id;
  alignas(8) int value[16];
};

struct LaunchConfig {
  unsigned grid[3], block[3];
  unsigned sharedBytes;
  Stream stream;
  LaunchAttribute* attributes;
  unsigned attributeCount;
};

struct alignas(128) TensorMap {
  uint64_t words[16];
};

enum class MapInterleave { None = 0 };
enum class MapSwizzle { None = 0, Bytes32 = 1, Bytes64 = 2, Bytes128 = 3 };
enum class MapPromotion { Bytes128 = 2 };
enum class MapFill { Zero = 0, Nan = 1 };

// clang-format off
#define TEGULA_DRIVER_FUNCTIONS(F)                                                                                     \
  F(init,              "cuInit",                   unsigned flags)                                                     \
  F(version,           "cuDriverGetVersion",       int*)                                                               \
  F(errorName,         "cuGetErrorName",           Result, const char**)                                               \
  F(errorText,         "cuGetErrorString",         Result, const char**)                                               \
  F(deviceCount,       "cuDeviceGetCount",         int*)                                                               \
  F(device,            "cuDeviceGet",              int* device, int ordinal)                                           \
  F(deviceName,        "cuDeviceGetName",          char*, int size, int device)                                        \
  F(deviceAttribute,   "cuDeviceGetAttribute",     int*, DeviceAttribute, int device)                                  \
  F(retainContext,     "cuDevicePrimaryCtxRetain", ContextHandle*, int device)                                         \
  F(currentContext,    "cuCtxGetCurrent",          ContextHandle*)                                                     \
  F(setContext,        "cuCtxSetCurrent",          ContextHandle)                                                      \
  F(currentDevice,     "cuCtxGetDevice",           int*)                                                               \
  F(synchronize,       "cuCtxSynchronize",         void)                                                               \
  F(loadModule,        "cuModuleLoadDataEx",       ModuleHandle*, const void*, unsigned count, JitOption*, void**)     \
  F(unloadModule,      "cuModuleUnload",           ModuleHandle)                                                       \
  F(findFunction,      "cuModuleGetFunction",      FunctionHandle*, ModuleHandle, const char*)                         \
  F(findVariable,      "cuModuleGetGlobal_v2",     Address*, size_t*, ModuleHandle, const char*)                       \
  F(mapHostMemory,     "cuMemHostRegister_v2",     void*, size_t, unsigned flags)                                      \
  F(functionAttribute, "cuFuncGetAttribute",       int*, FunctionAttribute, FunctionHandle)                            \
  F(configureFunction, "cuFuncSetAttribute",       FunctionHandle, FunctionAttribute, int)                             \
  F(pointerAttribute,  "cuPointerGetAttribute",    void*, PointerAttribute, Address)                                   \
  F(allocate,          "cuMemAlloc_v2",            Address*, size_t)                                                   \
  F(release,           "cuMemFree_v2",             Address)                                                            \
  F(copyIn,            "cuMemcpyHtoD_v2",          Address to, const void* from, size_t)                               \
  F(copyOut,           "cuMemcpyDtoH_v2",          void* to, Address from, size_t)                                     \
  F(fillWords,         "cuMemsetD32Async",         Address, unsigned word, size_t count, Stream)                       \
  F(isCapturing,       "cuStreamIsCapturing",      Stream, int*)                                                       \
  F(createEvent,       "cuEventCreate",            Event*, unsigned flags)                                             \
  F(destroyEvent,      "cuEventDestroy_v2",        Event)                                                              \
  F(recordEvent,       "cuEventRecord",            Event, Stream)                                                      \
  F(queryEvent,        "cuEventQuery",             Event)                                                              \
  F(waitForEvent,      "cuEventSynchronize",       Event)                                                              \
  F(timeBetween,       "cuEventElapsedTime",       float* milliseconds, Event, Event)                                  \
  F(encodeMap,         "cuTensorMapEncodeTiled",   TensorMap*, MapElement, uint32_t rank, void* base,                  \
    const uint64_t* extents, const uint64_t* strides, const uint32_t* box, const uint32_t* steps, MapInterleave,       \
    MapSwizzle, MapPromotion, MapFill)                                                                                 \
  F(launchWith,        "cuLaunchKernelEx",         const LaunchConfig*, FunctionHandle, void** words, void** extra)    \
  F(launch,            "cuLaunchKernel",           FunctionHandle, unsigned gridX, unsigned gridY, unsigned gridZ,     \
    unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes, Stream, void** words, void** extra)
// clang-format on

struct Driver {
#define TEGULA_DECLARE(name, symbol, ...) Result (*name)(__VA_ARGS__);
  TEGULA_DRIVER_FUNCTIONS(TEGULA_DECLARE)
#undef TEGULA_DECLARE
};

// Opens and initializes the driver on first use: the library that TEGULA_CUDA_DRIVER names, or else the system's.
const Driver& driver();

// Throws a UserError of kind Driver: "cannot <action>: <what the driver says>".
[[noreturn]] void fail(Result result, std::string_view action);

inline void check(Result result, std::string_view action) {
  if (result != kSuccess) fail(result, action);
}

}  // namespace tegula::cuda
