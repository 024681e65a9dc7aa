// What each GPU has.
#pragma once

#include <span>
#include <string_view>

namespace tegula {

inline constexpr int kWarpSize = 32;
inline constexpr int kWarpsPerGroup = 4;
inline constexpr int kMaxThreadsPerBlock = 1024;
inline constexpr int kRegistersPerMultiprocessor = 64 * 1024;
inline constexpr int kRegisterNames = 255;  // that a thread can have
inline constexpr int kMostRegisters = 248;  // that it can be granted in steps of 8
inline constexpr int kMostParameterBytes = 32764;

inline constexpr int kWidestBytes = 16;        // of one thread's access
inline constexpr int kNarrowestCopyBytes = 4;  // of cp.async
inline constexpr int kSectorBytes = 32;        // the least that L2 moves
inline constexpr int kLineBytes = 128;

inline constexpr int kMmaDepthBytes = 32;  // along K, of one instruction of the tensor cores
inline constexpr int kMmaColumns = 8;
inline constexpr int kWarpgroupMmaRows = 64;
inline constexpr int kMostWarpgroupMmaColumns = 256;

inline constexpr int kTensorMapBytes = 128;
inline constexpr int kBoxAlignment = 128;  // of TMA, in shared memory
inline constexpr int kSwizzleRows = 8;

struct Target {
  std::string_view name;     // as users write it
  std::string_view ptxName;  // after `.target`
  int ptxVersion;            // 10 * major + minor: that of CUDA 12.0, or else the first that knows this GPU
  int capability;            // 10 * major + minor
  int sharedBytesPerBlock;   // with the opt-in
  int sharedBytesPerMultiprocessor;
  int threadsPerMultiprocessor;
  int multiprocessors;  // of the flagship card; the driver knows the real number

  bool hasAsyncCopy = capability >= 80;      // cp.async
  bool hasWarpReduce = capability >= 80;     // redux.sync
  bool hasDeepMma = capability >= 80;        // mma.sync 32 bytes deep, and of tf32
  bool hasFloat16Pairs = capability >= 80;   // cvt from two f32 at once
  bool hasFullMinMax = capability >= 80;     // of 16-bit floats, and with .NaN
  bool hasBFloat16 = capability >= 80;       // mma, fma, min, max, abs, neg, and cvt to and from f32
  bool hasFloat8 = capability >= 89;         // cvt and mma
  bool hasFullBFloat16 = capability >= 90;   // the other arithmetic, conversions and atomics
  bool hasVectorAtomics = capability >= 90;  // of more than a word
  bool hasStoreMatrix = capability >= 90;    // stmatrix
  bool hasDependentLaunch = capability >= 90;
  bool hasTripleMinMax = capability == 90 || capability == 100;  // of integers, which ptxas forms from two
  bool hasWarpgroupMma = capability == 90;
  bool hasTensorMaps = capability == 90;  // TMA. Later GPUs have it too, but our use of it has not run on them.

  // What the loop scheduler reckons with, in clocks of a multiprocessor. They are those of an H100.
  int dotBytesPerClock = 4096;    // multiply-adds of wgmma, times the size of an operand's element
  int dotStepClocks = 32;         // the least from one instruction of a dot to the next
  int dotLatencyClocks = 96;      // from the end of a dot's work until the threads have its result
  int specialFunctionClocks = 8;  // of a warp's exp2, reciprocal or the like; other arithmetic takes one
  int exchangeClocks = 64;        // of the shuffles of a reduction or a conversion
  int l2BytesPerClock = 24;       // that one multiprocessor gets while all load
  int turnClocks = 32;            // to hand the tensor cores from one warpgroup to another
};

std::span<const Target> allTargets();  // oldest first

// Throws a UserError that lists the known targets.
const Target& targetNamed(std::string_view name);

// Whether a GPU of this capability can run the target's PTX.
bool runsOn(const Target& target, int capability);

// The newest that runs on such a GPU. Throws a UserError if none does.
const Target& targetWithCapability(int capability);

}  // namespace tegula
