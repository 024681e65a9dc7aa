// A stand-in for libcuda with two GPUs, which hands each launch to the test. It is written against NVIDIA's header, so
// Tegula's own declarations must agree with that for anything to work.
#include "mock_driver.h"

#include <cuda.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

struct CUctx_st {
  int device;
};

struct CUfunc_st;

struct CUmod_st {
  CUcontext context;
  bool fromPtx;
  const void* image;
  CUfunc_st* function = nullptr;
};

struct CUevent_st {
  int64_t microseconds;
};

struct CUfunc_st {
  CUmod_st module;
  std::string name;
  int dynamicSharedLimit = 48 * 1024;
  int waitsAtLaunch = -1;
};

extern "C" {
int (*mock_on_launch)(const MockLaunch*) = nullptr;
int mock_refuses_cubins = 0;
int mock_calls_without_context = 0;
int mock_loads = 0, mock_unloads = 0, mock_waits = 0;
int mock_misuses = 0;  // calls that would break a capture, or take its code from a kernel that may be running
int mock_allocations = 0, mock_is_capturing = 0, mock_fills = 0;
int mock_microseconds_per_launch = 250;  // a test may set it from within the launch
uint64_t mock_variable = 0;              // stands for every variable of every module
}

namespace {

constexpr int kPinned = -1;

struct Memory {
  size_t bytes;
  int device;
};

CUctx_st contexts[] = {{0}, {1}};
thread_local CUcontext current = nullptr;
std::map<CUdeviceptr, Memory> memories;
int64_t microseconds = 0;  // only launches take time

const Memory* memoryAt(CUdeviceptr address, size_t bytes = 1) {
  auto found = memories.upper_bound(address);
  if (found == memories.begin()) return nullptr;
  --found;
  return address + bytes <= found->first + found->second.bytes ? &found->second : nullptr;
}

}  // namespace

extern "C" void mock_register(CUdeviceptr address, size_t bytes, int device) { memories[address] = {bytes, device}; }

// Presents the host tensors behind another DLPack exchange table as tensors of GPU 0.
extern "C" void** mock_exchange_table(void** real) {
  static void* table[7];
  static int (*view)(void*, int32_t*);
  std::copy_n(real, std::size(table), table);
  view = reinterpret_cast<decltype(view)>(real[5]);
  table[5] = reinterpret_cast<void*>(+[](void* object, int32_t* tensor) {
    const int result = view(object, tensor);
    tensor[2] = 2, tensor[3] = 0;
    return result;
  });
  table[6] = reinterpret_cast<void*>(+[](int32_t type, int32_t device, uintptr_t* stream) {
    *stream = 0x5000 + 16 * type + device;
    return 0;
  });
  return table;
}

CUresult cuInit(unsigned flags) { return flags == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; }

CUresult cuDriverGetVersion(int* version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = error == CUDA_ERROR_LAUNCH_FAILED ? "CUDA_ERROR_LAUNCH_FAILED" : "CUDA_ERROR_OTHER";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** text) { return *text = "the mock says no", CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { return *count = 2, CUDA_SUCCESS; }

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return ordinal >= 0 && ordinal < 2 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return std::snprintf(name, size, "Mock GPU %d", device), CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = 9, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = 0, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: return *value = 2000000, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return *value = 2500000, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return *value = 4800, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return *value = 50 << 20, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = 132, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return *value = 227 * 1024, CUDA_SUCCESS;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return *context = &contexts[device], CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) { return *context = current, CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { return current = context, CUDA_SUCCESS; }

CUresult cuCtxSynchronize() {
  ++mock_waits;
  mock_misuses += mock_is_capturing;
  return current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  mock_calls_without_context += !current;
  return current ? (*device = current->device, CUDA_SUCCESS) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options, void** values) {
  if (!current) return CUDA_ERROR_INVALID_CONTEXT;
  const char* text = static_cast<const char*>(image);
  const bool isPtx = std::strncmp(text, "\177ELF", 4) != 0;
  if (isPtx && !std::strstr(text, ".entry")) return CUDA_ERROR_INVALID_PTX;
  if (!isPtx && mock_refuses_cubins) return CUDA_ERROR_INVALID_IMAGE;
  std::map<CUjit_option, void*> given;
  for (unsigned i = 0; i < count; ++i) given[options[i]] = values[i];
  if (isPtx) {
    if (!given[CU_JIT_ERROR_LOG_BUFFER] || !given[CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES] || !given[CU_JIT_LOG_VERBOSE] ||
        !given[CU_JIT_GENERATE_LINE_INFO]) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    std::snprintf(static_cast<char*>(given[CU_JIT_INFO_LOG_BUFFER]),
                  reinterpret_cast<size_t>(given[CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES]), "assembled by the mock");
  }
  ++mock_loads;
  *module = new CUmod_st{current, isPtx, image};
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  const bool mayRun = module->function && module->function->waitsAtLaunch == mock_waits;
  mock_misuses += mock_is_capturing || mayRun || module->context != current;
  ++mock_unloads;
  delete module->function;
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return *function = module->function = new CUfunc_st{*module, name}, CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule module, const char* /*name*/) {
  *address = reinterpret_cast<CUdeviceptr>(&mock_variable), *bytes = sizeof mock_variable;
  return mock_register(*address, *bytes, module->context->device), CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void* memory, size_t bytes, unsigned flags) {
  if (!current || flags != (CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP))
    return CUDA_ERROR_INVALID_VALUE;
  return mock_register(reinterpret_cast<CUdeviceptr>(memory), bytes, kPinned), CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return *value = 512, CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return *value = 77, CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return *value = 12, CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return *value = function->dynamicSharedLimit, CUDA_SUCCESS;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_INVALID_VALUE;
  return function->dynamicSharedLimit = value, CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  const Memory* memory = memoryAt(address);
  if (!memory) return CUDA_ERROR_INVALID_VALUE;
  if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) return *static_cast<int*>(value) = memory->device, CUDA_SUCCESS;
  if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER || !current) return CUDA_ERROR_INVALID_CONTEXT;
  if (memory->device != kPinned && memory->device != current->device) return CUDA_ERROR_INVALID_VALUE;
  return *static_cast<CUdeviceptr*>(value) = address, CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (!current || bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  *address = reinterpret_cast<CUdeviceptr>(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
  mock_register(*address, bytes, current->device);
  ++mock_allocations;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  if (!current || memories.erase(address) == 0) return CUDA_ERROR_INVALID_VALUE;
  std::free(reinterpret_cast<void*>(address));
  --mock_allocations;
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  if (!current || !memoryAt(to, bytes)) return CUDA_ERROR_INVALID_VALUE;
  return std::memcpy(reinterpret_cast<void*>(to), from, bytes), CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  if (!current || !memoryAt(from, bytes)) return CUDA_ERROR_INVALID_VALUE;
  return std::memcpy(to, reinterpret_cast<void*>(from), bytes), CUDA_SUCCESS;
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned /*word*/, size_t count, CUstream /*stream*/) {
  return current && memoryAt(to, 4 * count) ? (++mock_fills, CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamIsCapturing(CUstream /*stream*/, CUstreamCaptureStatus* status) {
  return *status = mock_is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE, CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return current ? (*event = new CUevent_st, CUDA_SUCCESS) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuEventDestroy(CUevent event) { return delete event, CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent event, CUstream /*stream*/) { return event->microseconds = microseconds, CUDA_SUCCESS; }
CUresult cuEventQuery(CUevent /*event*/) { return CUDA_ERROR_NOT_READY; }
CUresult cuEventSynchronize(CUevent /*event*/) { return CUDA_SUCCESS; }

// Newer headers rename it, while drivers keep the name that older ones have.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return *milliseconds = float(end->microseconds - start->microseconds) / 1000, CUDA_SUCCESS;
}

// Its words are the base, a spare one, the bytes of an element and of the swizzle, the rank, and for each dimension its
// extent with its box above, and its stride.
CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* base,
                                const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  const std::map<int, uint64_t> sizes = {{CU_TENSOR_MAP_DATA_TYPE_UINT8, 1},   {CU_TENSOR_MAP_DATA_TYPE_UINT16, 2},
                                         {CU_TENSOR_MAP_DATA_TYPE_UINT32, 4},  {CU_TENSOR_MAP_DATA_TYPE_UINT64, 8},
                                         {CU_TENSOR_MAP_DATA_TYPE_INT32, 4},   {CU_TENSOR_MAP_DATA_TYPE_INT64, 8},
                                         {CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2}, {CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 4},
                                         {CU_TENSOR_MAP_DATA_TYPE_FLOAT64, 8}, {CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2}};
  const std::map<int, uint64_t> swizzles = {{CU_TENSOR_MAP_SWIZZLE_NONE, 0},
                                            {CU_TENSOR_MAP_SWIZZLE_32B, 32},
                                            {CU_TENSOR_MAP_SWIZZLE_64B, 64},
                                            {CU_TENSOR_MAP_SWIZZLE_128B, 128}};
  const auto address = reinterpret_cast<uint64_t>(base);
  if (!current) return CUDA_ERROR_INVALID_CONTEXT;
  if (reinterpret_cast<uintptr_t>(map) % 64 || address % 16 || !sizes.contains(type) || !swizzles.contains(swizzle) ||
      interleave != CU_TENSOR_MAP_INTERLEAVE_NONE || promotion > CU_TENSOR_MAP_L2_PROMOTION_L2_256B ||
      (fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE && type < CU_TENSOR_MAP_DATA_TYPE_FLOAT16)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *map = {{address, 0, sizes.at(type), swizzles.at(swizzle), rank}};
  for (unsigned d = 0; d < rank; ++d) {
    if (extents[d] == 0 || box[d] == 0 || box[d] > 256 || steps[d] != 1 || (d > 0 && strides[d - 1] % 16))
      return CUDA_ERROR_INVALID_VALUE;
    map->opaque[5 + 2 * d] = extents[d] | uint64_t(box[d]) << 48;
    map->opaque[6 + 2 * d] = d > 0 ? strides[d - 1] : sizes.at(type);
  }
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters, void** extra) {
  if (function->module.context != current) return CUDA_ERROR_INVALID_HANDLE;
  if (extra || int(config->sharedMemBytes) > function->dynamicSharedLimit) return CUDA_ERROR_INVALID_VALUE;
  function->waitsAtLaunch = mock_waits;
  MockLaunch launch{function->name.c_str(),
                    parameters,
                    config->hStream,
                    {config->gridDimX, config->gridDimY, config->gridDimZ},
                    {config->blockDimX, config->blockDimY, config->blockDimZ},
                    config->sharedMemBytes,
                    current->device,
                    function->module.fromPtx,
                    0,
                    0,
                    function->module.image};
  for (unsigned i = 0; i < config->numAttrs; ++i) {
    const CUlaunchAttribute& attribute = config->attrs[i];
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
      launch.cooperative = attribute.value.cooperative;
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      launch.dependent = attribute.value.programmaticStreamSerializationAllowed;
    } else {
      return CUDA_ERROR_INVALID_VALUE;
    }
  }
  const bool fails = mock_on_launch && mock_on_launch(&launch) != 0;
  microseconds += mock_microseconds_per_launch;
  return fails ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
                        unsigned blockY, unsigned blockZ, unsigned sharedBytes, CUstream stream, void** parameters,
                        void** extra) {
  const CUlaunchConfig config{gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes, stream, nullptr, 0};
  return cuLaunchKernelEx(&config, function, parameters, extra);
}
