#include "compile/compile.h"

#include <algorithm>

#include "analysis/dead_code.h"
#include "compile/libdevice.h"
#include "ir/builder.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "opt/passes.h"
#include "ptx/emit.h"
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

struct Pass {
  std::string_view name;
  void (*run)(Job&);
  bool isRequired = false;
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
void underGuards(Job& job) {
  if (!job.options.plain) kRun(job.function, job.schedule->plan);
}

// A printed line starts with its block's number, which must then be its program's.
bool prints(const Function& function) { return std::ranges::count(function.walk(), Opcode::Print, &Op::opcode) != 0; }

constexpr bool kRequired = true;

constexpr Pass kTilePasses[] = {
    {"simplify", onFunction<simplify>},
    {"merge-common", onFunction<mergeCommon>},
    {"fold-ranges", onFunction<foldRanges>},
    {"carry-offsets", onFunction<carryOffsets>},
    {"remove-dead-code", onFunction<removeDeadCode>},
    {"unroll-loops", onFunction<unrollLoops>},
    {"simplify", onFunction<simplify>},  // merging has made operands equal, and ranges have made them constant
    {"hoist-invariants", onFunction<hoistInvariants>},
    {"merge-common", onFunction<mergeCommon>},
    {"remove-dead-code", onFunction<removeDeadCode>},
    {"fold-accumulators", onFunction<foldAccumulators>},
    {"fuse-floats", [](Job& job) { job.options.fuseFloats ? fuseFloats(job.function) : void(); }},
    {"remove-dead-code", onFunction<removeDeadCode>},
};

// clang-format off
constexpr Pass kGpuPasses[] = {
    {"guard-signs",      underGuards<guardSigns>},
    {"guard-scales",     underGuards<guardScales>},
    {"fit-warps",        onSchedule<fitWarps>},
    {"load-by-tma",      [](Job& job) { job.options.plain ? void() : loadByTma(job.function, *job.schedule); }},
    {"store-by-tma",     onSchedule<storeByTma>},
    {"stage-operands",   onSchedule<stageOperands>,   kRequired},
    {"order-programs",   [](Job& job) { prints(job.function) ? void() : orderPrograms(job.function, *job.schedule); }},
    {"specialize-warps", onSchedule<specializeWarps>, kRequired},
    {"stage-stores",     onSchedule<stageStores>,     kRequired},
    {"pipeline-loops",   onSchedule<pipelineLoops>},               // takes the loads that the producer did not
    {"assign-layouts",   onSchedule<assignLayouts>,   kRequired},
    {"choose-widths",    onSchedule<chooseWidths>,    kRequired},
    {"place-dot-waits",  onSchedule<placeDotWaits>,   kRequired},  // needs every use, conversions too
    {"allocate-shared",  onSchedule<allocateShared>,  kRequired},  // a buffer lives until its last dot's wait
    {"insert-barriers",  onSchedule<insertBarriers>,  kRequired},  // needs the buffers' offsets
    {"take-turns",       onSchedule<takeTurns>},
    {"divide-registers", onSchedule<divideRegisters>, kRequired},
    {"merge-bounds",     onFunction<mergeBounds>},
    {"inline-libdevice", [](Job& job) { inlineLibdevice(job.function, job.options.installation); }, kRequired},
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

void runPasses(std::span<const Pass> passes, Job& job) {
  for (const Pass& pass : passes) {
    if (!pass.isRequired && std::ranges::count(job.options.skipped, pass.name) > 0) continue;
    pass.run(job);
    if (job.options.verifyEachPass) verifyAfter(pass, job.function, true);
  }
  if (!job.options.verifyEachPass) verifyAfter(passes.back(), job.function, false);
}

const Pass& passNamed(std::string_view name) {
  std::vector<std::string_view> names;
  for (const auto passes : {std::span<const Pass>(kTilePasses), std::span<const Pass>(kGpuPasses)}) {
    for (const Pass& pass : passes) {
      if (pass.name == name) return pass;
      if (std::ranges::count(names, pass.name) == 0) names.push_back(pass.name);
    }
  }
  throw UserError(nullptr, "there is no pass '$0'", name).help("the passes are " + join(names));
}

Schedule startSchedule(const Function& function, const Target& target, const CompileOptions& options) {
  const int threads = options.numWarps * kWarpSize;
  if (threads > kMaxThreadsPerBlock) throw OutOfResources(function.loc, "threads", threads, kMaxThreadsPerBlock);
  Schedule schedule{target, options.numWarps, options.numStages, options.maxRegisters};
  LaunchPlan& plan = schedule.plan;
  plan.entry = entryName(function);
  plan.threads = threads;
  plan.cooperative = options.cooperative;
  plan.dependentLaunch = options.dependentLaunch;
  for (const Value* parameter : function.parameters()) {
    plan.parameters.push_back({parameter->name, parameter->type.elementBytes()});
  }
  return schedule;
}

}  // namespace

void optimize(Function& function, const CompileOptions& options) {
  for (const std::string& name : options.skipped) passNamed(name);
  verify(function);
  Job job{function, options};
  runPasses(kTilePasses, job);
}

GpuProgram lowerForGpu(const Function& tile, const Target& target, const CompileOptions& options) {
  for (int stageLimit = kMostStages;;) {
    const std::unique_ptr<Function> function = clone(tile);
    Schedule schedule = startSchedule(tile, target, options);
    schedule.stageLimit = stageLimit;
    Job job{*function, options, &schedule};
    runPasses(kGpuPasses, job);

    const LaunchPlan& plan = schedule.plan;
    if (plan.sharedBytes <= target.sharedBytesPerBlock) {
      return {print(*function), emitPtx(*function, target, plan, schedule.maxRegisters), plan};
    }
    if (schedule.deepestRing == 0) {
      throw OutOfResources(tile.loc, "shared memory", plan.sharedBytes, target.sharedBytesPerBlock);
    }
    stageLimit = schedule.deepestRing - 1;
  }
}

void runPass(std::string_view name, Function& function, const Target& target, const CompileOptions& options) {
  const Pass& pass = passNamed(name);
  verify(function);
  Schedule schedule = startSchedule(function, target, options);
  Job job{function, options, &schedule};
  pass.run(job);
  verifyAfter(pass, function, true);
}

}  // namespace tegula
