#include "compile/compile.h"

#include <algorithm>

#include "analysis/dead_code.h"
#include "compile/interrupts.h"
#include "compile/libdevice.h"
#include "ir/builder.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "opt/passes.h"
#include "ptx/emit.h"
#include "schedule/check.h"
#include "schedule/guard_scales.h"
#include "schedule/guard_signs.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

// One kernel on its way through the passes.
struct Job {
  Function& function;
  const CompileOptions& options;
  Schedule* schedule = nullptr;  // for the GPU's passes
};

// A guarded pass is optional, and is left out of the plain variant.
enum class Need { Optional, Guarded, Required };

struct Pass {
  std::string_view name;
  void (*run)(Job&);
  Need need = Need::Optional;
};

template <void (*kRun)(Function&)>
void onFunction(Job& job) {
  kRun(job.function);
}

template <void (*kRun)(Function&, Schedule&)>
void onSchedule(Job& job) {
  kRun(job.function, *job.schedule);
}

template <void (*kRun)(Function&, LaunchPlan&)>
void onPlan(Job& job) {
  kRun(job.function, job.schedule->plan);
}

void onLibdevice(Job& job) { inlineLibdevice(job.function, job.options.installation); }

constexpr Pass kTilePasses[] = {
    {"simplify", onFunction<simplify>},
    {"merge-common", onFunction<mergeCommon>},
    {"fold-ranges", onFunction<foldRanges>},
    {"carry-offsets", onFunction<carryOffsets>},
    {"remove-dead-code", onFunction<removeDeadCode>},
    {"unroll-loops", onFunction<unrollLoops>},
    {"simplify", onFunction<simplify>},  // merging has made operands equal, and ranges have made them constant
    {"share-divisors", onFunction<shareDivisors>},
    {"hoist-invariants", onFunction<hoistInvariants>},
    {"merge-common", onFunction<mergeCommon>},
    {"remove-dead-code", onFunction<removeDeadCode>},
    {"fold-accumulators", onFunction<foldAccumulators>},
    {"fuse-floats", [](Job& job) { job.options.fuseFloats ? fuseFloats(job.function) : void(); }},
    {"remove-dead-code", onFunction<removeDeadCode>},
};

// clang-format off
constexpr Pass kGpuPasses[] = {
    {"guard-scales",     onPlan<guardScales>,         Need::Guarded},   // before a mask hides the product
    {"pad-extents",      onSchedule<padExtents>,      Need::Required},
    {"guard-signs",      onPlan<guardSigns>,          Need::Guarded},
    {"fit-warps",        onSchedule<fitWarps>},
    {"load-by-tma",      onSchedule<loadByTma>,       Need::Guarded},
    {"load-by-producer", onSchedule<loadByProducer>,  Need::Guarded},
    {"store-by-tma",     onSchedule<storeByTma>,      Need::Guarded},
    {"align-rows",       onSchedule<alignRows>},
    {"load-read-only",   onSchedule<loadReadOnly>,    Need::Guarded},
    {"stage-operands",   onSchedule<stageOperands>,   Need::Required},
    {"flush-weights",    onSchedule<flushWeights>},
    {"order-programs",   onSchedule<orderPrograms>,   Need::Guarded},
    {"specialize-warps", onSchedule<specializeWarps>, Need::Required},
    {"stage-stores",     onSchedule<stageStores>,     Need::Required},
    {"pipeline-loops",   onSchedule<pipelineLoops>},                    // takes the loads that the producer did not
    {"prefetch-loads",   onSchedule<prefetchLoads>},                    // takes those that no ring did
    {"unroll-loops",     onFunction<unrollLoops>},                      // which that has marked
    {"assign-layouts",   onSchedule<assignLayouts>,   Need::Required},
    {"place-moves",      onSchedule<placeMoves>,      Need::Required},
    {"stagger-dots",     onSchedule<staggerDots>},
    {"choose-widths",    onSchedule<chooseWidths>,    Need::Required},
    {"place-dot-waits",  onSchedule<placeDotWaits>,   Need::Required},  // needs every use, conversions too
    {"trim-buffers",     onSchedule<trimBuffers>},
    {"deepen-rings",     onSchedule<deepenRings>},
    {"allocate-shared",  onSchedule<allocateShared>,  Need::Required},  // a buffer lives until its last dot's wait
    {"insert-barriers",  onSchedule<insertBarriers>,  Need::Required},  // needs the buffers' offsets
    {"take-turns",       onSchedule<takeTurns>},
    {"delay-stores",     onSchedule<delayStores>},
    {"guard-lines",      onSchedule<guardLines>,      Need::Guarded},
    {"pair-blocks",      onSchedule<pairBlocks>},
    {"announce-loads",   onSchedule<announceLoads>},
    {"divide-registers", onSchedule<divideRegisters>, Need::Required},
    {"merge-bounds",     onFunction<mergeBounds>},
    {"inline-libdevice", onLibdevice,                 Need::Required},
};
// clang-format on

// The input was valid, so what the verifier finds now is our own mistake.
void verifyAfter(const Pass& pass, const Function& function, bool isCertain) {
  try {
    verify(function);
  } catch (const UserError& error) {
    throw InternalError(format("internal error: pass '$0'$1 broke the IR\n$2\n\n$3", pass.name,
                               isCertain ? "" : " or an earlier one", error.what(), print(function, false)));
  }
}

void checkOwnSchedule(const Function& function, const Target& target, const LaunchPlan& plan) {
  try {
    checkSchedule(function, target, plan);
  } catch (const UserError& error) {
    throw InternalError(
        format("internal error: the schedule is unsound\n$0\n\n$1", error.what(), print(function, false)));
  }
}

void runPasses(std::span<const Pass> passes, Job& job) {
  for (const Pass& pass : passes) {
    if (pass.need != Need::Required && std::ranges::count(job.options.skipped, pass.name) > 0) continue;
    if (pass.need == Need::Guarded && job.options.plain) continue;
    if (job.schedule) pollInterrupts();  // the GPU's passes work on a copy, which can be thrown away
    pass.run(job);
    if (job.options.verifyEachPass) verifyAfter(pass, job.function, true);
  }
  if (!job.options.verifyEachPass) verifyAfter(passes.back(), job.function, false);
}

const Pass& passNamed(std::string_view name) {
  for (const auto passes : {std::span<const Pass>(kTilePasses), std::span<const Pass>(kGpuPasses)}) {
    if (const auto found = std::ranges::find(passes, name, &Pass::name); found != passes.end()) return *found;
  }
  throw UserError(nullptr, "there is no pass '$0'", name).help("the passes are " + join(passNames()));
}

Schedule startSchedule(const Function& function, const Target& target, const CompileOptions& options) {
  const int threads = options.numWarps * kWarpSize;
  if (threads > kMaxThreadsPerBlock) throw OutOfResources(function.loc, "threads", threads, kMaxThreadsPerBlock);
  Schedule schedule{target, options.numWarps, options.numStages, options.maxRegisters};
  LaunchPlan& plan = schedule.plan;
  plan.entry = entryName(function);
  plan.threads = threads;
  plan.cooperative = options.cooperative;
  plan.dependentLaunch = options.dependentLaunch && target.hasDependentLaunch;
  schedule.mayGuard = !options.plain;
  for (const Value* parameter : function.parameters()) {
    plan.parameters.push_back({parameter->name, parameter->type.elementBytes()});
  }
  return schedule;
}

struct Attempt {
  std::unique_ptr<Function> function;
  std::unique_ptr<Schedule> schedule;

  int sharedBytes() const { return schedule->plan.sharedBytes; }
};

// Takes fewer stages, down to `fewestStages`, until the kernel needs at most `budget` bytes of shared memory.
Attempt scheduleWithin(int budget, int mostStages, int fewestStages, const Function& tile, const Target& target,
                       const CompileOptions& options) {
  for (;;) {
    Attempt attempt{clone(tile), std::make_unique<Schedule>(startSchedule(tile, target, options))};
    attempt.schedule->stageLimit = mostStages;
    Job job{*attempt.function, options, attempt.schedule.get()};
    runPasses(kGpuPasses, job);
    mostStages = std::min(mostStages, attempt.schedule->deepestRing) - 1;
    if (attempt.sharedBytes() <= budget || mostStages < fewestStages) return attempt;
  }
}

Attempt bestSchedule(const Function& tile, const Target& target, CompileOptions options) {
  const int limit = target.sharedBytesPerBlock;
  Attempt attempt = scheduleWithin(limit, kMostStages, 2, tile, target, options);
  if (attempt.sharedBytes() > limit) {
    const bool hadMaps = !attempt.schedule->plan.maps.empty();
    // A producer's buffers live as long as the kernel, while those of cp.async make room for the epilogue.
    options.skipped.insert(options.skipped.end(), {"load-by-tma", "load-by-producer", "store-by-tma"});
    attempt = scheduleWithin(limit, kMostStages, 1, tile, target, options);
    if (hadMaps) attempt.schedule->note(tile.body().yield(), "no TMA: its buffers would not fit in shared memory");
  }
  if (attempt.sharedBytes() > limit) throw OutOfResources(tile.loc, "shared memory", attempt.sharedBytes(), limit);

  const int half = sharedBytesFor(2, target), stages = attempt.schedule->deepestRing;
  if (!attempt.schedule->needsSecondBlock || attempt.sharedBytes() <= half || stages <= 2) return attempt;
  Attempt smaller = scheduleWithin(half, stages - 1, 2, tile, target, options);
  return std::move(smaller.sharedBytes() <= half ? smaller : attempt);
}

}  // namespace

void optimize(Function& function, const CompileOptions& options) {
  for (const std::string& name : options.skipped) passNamed(name);
  verify(function);
  Job job{function, options};
  runPasses(kTilePasses, job);
}

GpuProgram lowerForGpu(const Function& tile, const Target& target, const CompileOptions& options) {
  const Attempt best = bestSchedule(tile, target, options);
  const LaunchPlan& plan = best.schedule->plan;
  if (options.verifyEachPass) checkOwnSchedule(*best.function, target, plan);
  const int maxRegisters = best.schedule->maxRegisters;
  return {print(*best.function), emitPtx(*best.function, target, plan, maxRegisters), plan, maxRegisters};
}

void runPass(std::string_view name, Function& function, const Target& target, const CompileOptions& options) {
  const Pass& pass = passNamed(name);
  verify(function);
  Schedule schedule = startSchedule(function, target, options);
  Job job{function, options, &schedule};
  pass.run(job);
  verifyAfter(pass, function, true);
}

void runNamedPasses(std::span<const std::string> names, Function& function, const Target& target,
                    const CompileOptions& options) {
  verify(function);
  std::vector<Pass> passes;
  for (const std::string& name : names) {
    const Pass& pass = passNamed(name);
    if (std::ranges::count(kTilePasses, name, &Pass::name) > 0) passes.push_back(pass);
  }
  size_t wanted = passes.size();
  for (const Pass& pass : kGpuPasses) {
    const bool isNamed = std::ranges::count(names, pass.name) > 0;
    if (isNamed || pass.need == Need::Required) passes.push_back(pass);
    if (isNamed) wanted = passes.size();
  }
  Schedule schedule = startSchedule(function, target, options);
  Job job{function, options, &schedule};
  if (wanted > 0) runPasses(std::span(passes).first(wanted), job);
}

std::vector<std::string_view> passNames() {
  std::vector<std::string_view> names;
  for (const auto passes : {std::span<const Pass>(kTilePasses), std::span<const Pass>(kGpuPasses)}) {
    for (const Pass& pass : passes) {
      if (std::ranges::count(names, pass.name) == 0) names.push_back(pass.name);
    }
  }
  return names;
}

}  // namespace tegula
