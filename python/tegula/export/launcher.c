// The launcher, which follows the text of evaluator.h. It chooses a variant and calls the driver. As there, no name
// ends as an exported one does.

typedef struct {
  tg_tensor tensor;
  int type, swizzle_bytes, fills_with_nan;
  cuuint32_t box[TG_MOST_RANK];
} tg_map;

typedef struct {
  const int* divisors;  // of each argument; 0 for one that must equal 1, and is then not passed
  int passed_count;     // the arguments after those of the kernel are only the grid's
  const tg_term* terms;
  int term_count, extents[3];
} tg_signature;

typedef struct {
  const tg_term* terms;
  int term_count;
  const int* guards;
  int guard_count;
  const tg_map* maps;
  int map_count;
} tg_plan;

typedef struct {
  const char *name, *entry;
  const unsigned char *cubin, *ptx;
  int capability, runs_on_later;
  const tg_signature* signature;
  tg_plan plan;
  unsigned threads, shared_bytes;
  int resident_blocks, pairs_blocks, cooperative, dependent_launch;
  int resident_programs;  // above 1, it is only for grids with this many programs for each multiprocessor
} tg_candidate;

typedef struct {
  uint64_t base;
  cuuint64_t extents[TG_MOST_RANK], strides[TG_MOST_RANK - 1];
} tg_map_values;

// A launch, once its variant is chosen.
typedef struct {
  int variant, word_count;
  uint32_t grid[3];
  uint64_t words[TG_ARGUMENT_COUNT + 1];
  tg_map_values maps[TG_MOST_MAPS + 1];
} tg_call;

static void tg_evaluate(const tg_term* terms, int count, const uint64_t* words, const uint32_t* grid, tg_range* ranges) {
  for (int i = 0; i < count; ++i) ranges[i] = tg_range_of(terms[i], ranges, words, grid);
}

static int tg_guards_hold(const tg_plan* plan, tg_call* call) {
  tg_range ranges[TG_MOST_TERMS];
  tg_evaluate(plan->terms, plan->term_count, call->words, call->grid, ranges);
  for (int i = 0; i < plan->guard_count; ++i) {
    if (!tg_guard_holds(ranges[plan->guards[i]])) return 0;
  }
  for (int i = 0; i < plan->map_count; ++i) {
    tg_map_values* map = &call->maps[i];
    if (!tg_place_tensor(plan->maps[i].tensor, ranges, call->words, &map->base, map->extents, map->strides)) return 0;
  }
  return 1;
}

// Whether the arguments keep the signature's promises, and give a grid that a GPU takes.
static int tg_signature_fits(const tg_signature* signature, const uint64_t* arguments, tg_call* call) {
  tg_range ranges[TG_MOST_TERMS];
  call->word_count = 0;
  for (int i = 0; i < signature->passed_count; ++i) {
    const uint64_t divisor = (uint64_t)signature->divisors[i];
    if (divisor == 0 ? arguments[i] != 1 : (arguments[i] & (divisor - 1)) != 0) return 0;
    if (divisor != 0) call->words[call->word_count++] = arguments[i];
  }
  tg_evaluate(signature->terms, signature->term_count, arguments, call->grid, ranges);
  for (int axis = 0; axis < 3; ++axis) {
    const tg_range extent = ranges[signature->extents[axis]];
    if (!tg_is_one_of(extent, 0, axis == 0 ? 0x7fffffff : 0xffff)) return 0;
    call->grid[axis] = (uint32_t)extent.low;
  }
  return 1;
}

static int tg_choose(const tg_handle* kernel, const tg_candidate* variants, const uint64_t* arguments, tg_call* call) {
  memset(call, 0, sizeof *call);
  for (; call->variant < TG_VARIANT_COUNT; ++call->variant) {
    const tg_candidate* variant = &variants[call->variant];
    if (!kernel->functions[call->variant] || !tg_signature_fits(variant->signature, arguments, call)) continue;
    const int64_t needed = tg_programs_per_multiprocessor(call->grid, kernel->multiprocessors);
    if (variant->resident_programs > 1 && variant->resident_programs != needed) continue;
    if (tg_guards_hold(&variant->plan, call)) return 1;
  }
  return 0;
}

static CUresult tg_encode(const tg_handle* kernel, const tg_map* map, const tg_map_values* values, CUtensorMap* encoded) {
  static const cuuint32_t steps[TG_MOST_RANK] = {1, 1, 1, 1, 1};
  const CUresult result = cuTensorMapEncodeTiled(
      encoded, (CUtensorMapDataType)map->type, (cuuint32_t)map->tensor.rank, (void*)(uintptr_t)values->base,
      values->extents, values->strides, map->box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
      (CUtensorMapSwizzle)tg_swizzle_code(map->swizzle_bytes), CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
      (CUtensorMapFloatOOBfill)map->fills_with_nan);
  if (!result) tg_mend_map(encoded->opaque, kernel->driver_version, map->tensor, values->extents, values->strides);
  return result;
}

static CUresult tg_enqueue(const tg_handle* kernel, const tg_candidate* variant, const tg_call* call, CUstream stream,
                           void** parameters) {
  CUlaunchAttribute attributes[2];
  CUlaunchConfig config;
  memset(attributes, 0, sizeof attributes);
  memset(&config, 0, sizeof config);
  config.gridDimX = call->grid[0];
  config.gridDimY = call->grid[1];
  config.gridDimZ = call->grid[2];
  if (variant->resident_blocks > 0) {
    config.gridDimX = tg_persistent_blocks(call->grid, kernel->multiprocessors, variant->resident_blocks, variant->pairs_blocks);
    config.gridDimY = config.gridDimZ = 1;
  }
  config.blockDimX = variant->threads;
  config.blockDimY = config.blockDimZ = 1;
  config.sharedMemBytes = variant->shared_bytes;
  config.hStream = stream;
  config.attrs = attributes;
  if (variant->cooperative) {
    attributes[config.numAttrs].id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
    attributes[config.numAttrs++].value.cooperative = 1;
  }
  if (variant->dependent_launch) {
    attributes[config.numAttrs].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[config.numAttrs++].value.programmaticStreamSerializationAllowed = 1;
  }
  return cuLaunchKernelEx(&config, kernel->functions[call->variant], parameters, NULL);
}

static CUresult tg_submit(const tg_handle* kernel, const tg_candidate* variant, tg_call* call, CUstream stream) {
  CUtensorMap maps[TG_MOST_MAPS + 1] __attribute__((aligned(128)));
  void *parameters[TG_ARGUMENT_COUNT + TG_MOST_MAPS + 3], **next = parameters;
  // The host is little-endian, so a word's address is that of its low bytes.
  for (int i = 0; i < call->word_count; ++i) *next++ = &call->words[i];
  for (int i = 0; i < variant->plan.map_count && i < TG_MOST_MAPS; ++i) {
    const CUresult result = tg_encode(kernel, &variant->plan.maps[i], &call->maps[i], &maps[i]);
    if (result != CUDA_SUCCESS) return result;
    *next++ = &maps[i];
  }
  for (int axis = 0; axis < 3; ++axis) *next++ = &call->grid[axis];  // only a persistent kernel has these parameters
  return tg_enqueue(kernel, variant, call, stream, parameters);
}

// Lends the kernel's context to a thread that has none, and says whether it did. A thread's own context stays, since
// that decides what stream 0 means and which multiprocessors may be used.
static int tg_lend_context(const tg_handle* kernel) {
  CUcontext current = NULL;
  return kernel->context && !cuCtxGetCurrent(&current) && !current && !cuCtxSetCurrent(kernel->context);
}

static CUresult tg_run(const tg_handle* kernel, const tg_candidate* variants, CUstream stream, const uint64_t* arguments) {
  tg_call call;
  if (kernel->multiprocessors == 0) return CUDA_ERROR_INVALID_HANDLE;
  if (!tg_choose(kernel, variants, arguments, &call)) return CUDA_ERROR_INVALID_VALUE;
  if (call.grid[0] == 0 || call.grid[1] == 0 || call.grid[2] == 0) return CUDA_SUCCESS;
  const int is_lent = tg_lend_context(kernel);
  const CUresult result = tg_submit(kernel, &variants[call.variant], &call, stream);
  if (is_lent) cuCtxSetCurrent(NULL);
  return result;
}

static void tg_close(tg_handle* kernel) {
  const int is_lent = tg_lend_context(kernel);
  for (int i = 0; i < TG_VARIANT_COUNT; ++i) {
    if (kernel->modules[i]) cuModuleUnload(kernel->modules[i]);
  }
  if (is_lent) cuCtxSetCurrent(NULL);
  memset(kernel, 0, sizeof *kernel);
}

// Of the targets whose cubins run on such a GPU, the newest; or 0.
static int tg_best_target(const tg_candidate* variants, int capability) {
  int best = 0;
  for (const tg_candidate* variant = variants; variant < variants + TG_VARIANT_COUNT; ++variant) {
    const int is_earlier = variant->capability / 10 == capability / 10 && variant->capability < capability;
    const int runs = variant->capability == capability || (variant->runs_on_later && is_earlier);
    if (runs && variant->capability > best) best = variant->capability;
  }
  return best;
}

// A driver that is older than the ptxas which made the cubin refuses it, under one of several names, but can assemble
// the PTX itself.
static CUresult tg_open_module(CUmodule* module, const tg_candidate* variant) {
  CUresult result = cuModuleLoadDataEx(module, variant->cubin, 0, NULL, NULL);
  if (result != CUDA_ERROR_INVALID_IMAGE && result != CUDA_ERROR_NO_BINARY_FOR_GPU && result != CUDA_ERROR_INVALID_SOURCE &&
      result != CUDA_ERROR_INVALID_PTX && result != CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
    return result;
  }
  result = cuModuleLoadDataEx(module, variant->ptx, 0, NULL, NULL);
  return !result || result == CUDA_ERROR_OUT_OF_MEMORY ? result : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

static CUresult tg_open(tg_handle* kernel, const tg_candidate* variants) {
  CUdevice device = 0;
  int major = 0, minor = 0;
  memset(kernel, 0, sizeof *kernel);
  CUresult result = cuCtxGetDevice(&device);
  if (!result) result = cuCtxGetCurrent(&kernel->context);
  if (!result) result = cuDriverGetVersion(&kernel->driver_version);
  if (!result) result = cuDeviceGetAttribute(&kernel->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  if (!result) result = cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  if (!result) result = cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  const int target = tg_best_target(variants, 10 * major + minor);
  if (!result && target == 0) result = CUDA_ERROR_NO_BINARY_FOR_GPU;
  for (int i = 0; !result && i < TG_VARIANT_COUNT; ++i) {
    if (variants[i].capability != target) continue;
    result = tg_open_module(&kernel->modules[i], &variants[i]);
    // A lesser variant may need no more than this driver has. The last of a signature serves every launch.
    const int has_lesser = i + 1 < TG_VARIANT_COUNT && variants[i + 1].signature == variants[i].signature &&
                           variants[i + 1].capability == target;
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU && has_lesser && variants[i].resident_programs == 1) {
      kernel->modules[i] = NULL;
      result = CUDA_SUCCESS;
      continue;
    }
    if (!result) result = cuModuleGetFunction(&kernel->functions[i], kernel->modules[i], variants[i].entry);
    if (result || variants[i].shared_bytes == 0) continue;
    result = cuFuncSetAttribute(kernel->functions[i], CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                (int)variants[i].shared_bytes);
  }
  if (result) tg_close(kernel);
  return result;
}
