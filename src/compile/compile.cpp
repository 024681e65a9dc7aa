#include "compile/compile.h"

#include <algorithm>

#include "analysis/dead_code.h"
#include "compile/interrupts.h"
#include "compile/libdevice.h"
#include "ir/builder.h"
#include "ir/inline_ptx.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "opt/passes.h"
#include "ptx/emit.h"
#include "schedule/common/queries.h"
#include "schedule/finish/check.h"
#include "schedule/guards/guard_scales.h"
#include "schedule/guards/guard_signs.h"
#include "schedule/order/waits.h"
#include "schedule/passes.h"
#include "schedule/plan/choices.h"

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
  kRun(job.function, job.schedule->launch);
}

void onLibdevice(Job& job) { inlineLibdevice(job.function, job.options.installation); }

constexpr Pass kTilePasses[] = {
    {"expand-descriptors", onFunction<expandDescriptors>, Need::Required},
    {"expand-scaled-dots", onFunction<expandScaledDots>, Need::Required},
    {"simplify", onFunction<simplify>},
    {"merge-common", onFunction<mergeCommon>},
    {"count-loops", onFunction<countLoops>},
    {"fold-ranges", onFunction<foldRanges>},
    {"carry-offsets", onFunction<carryOffsets>},
    {"remove-dead-code", onFunction<removeDeadCode>},
    {"unroll-loops", onFunction<unrollLoops>},
    {"simplify", onFunction<simplify>},  // merging has made operands equal, and ranges have made them constant
    {"share-divisors", onFunction<shareDivisors>},
    {"halve-exponents", onFunction<halveExponents>},
    {"hoist-invariants", onFunction<hoistInvariants>},
    {"merge-common", onFunction<mergeCommon>},
    {"remove-dead-code", onFunction<removeDeadCode>},
    {"fold-accumulators", onFunction<foldAccumulators>},
    {"fuse-floats", [](Job& job) { job.options.fuseFloats ? fuseFloats(job.function) : void(); }},
    {"remove-dead-code", onFunction<removeDeadCode>},
};

// clang-format off
constexpr Pass kGpuPasses[] = {
    {"drop-unit-axes",   onFunction<dropUnitAxes>},
    {"guard-scales",     onPlan<guardScales>,         Need::Guarded},   // before a mask hides the product
    {"split-gathers",    onSchedule<splitGathers>,    Need::Required},
    {"pad-extents",      onSchedule<padExtents>,      Need::Required},
    {"guard-signs",      onPlan<guardSigns>,          Need::Guarded},
    {"read-once",        onSchedule<readOnce>,        Need::Required},
    {"relax-atomics",    onSchedule<relaxAtomics>},
    {"align-rows",       onSchedule<alignRows>},
    {"test-alignment",   onSchedule<testAlignment>},                    // of what that has left narrow
    {"plan-kernel",      onSchedule<planKernel>,      Need::Required},
    {"place-gates",      onSchedule<placeGates>,      Need::Required},  // while the accesses still have pointers
    {"make-windows",     onSchedule<makeWindows>,     Need::Required},
    {"load-read-only",   onSchedule<loadReadOnly>,    Need::Guarded},
    {"stage-operands",   onSchedule<stageOperands>,   Need::Required},
    {"plan-grid",        onSchedule<planGrid>,        Need::Required},  // keeps values, so dead ones must be gone
    {"order-programs",   onSchedule<orderPrograms>,   Need::Required},
    {"load-ahead",       onSchedule<loadAhead>,       Need::Required},  // for the producer's tables too
    {"compact-loops",    onSchedule<compactLoops>,    Need::Required},  // windows and the grid's order need a `for`
    {"split-roles",      onSchedule<splitRoles>,      Need::Required},
    {"stage-stores",     onSchedule<stageStores>,     Need::Required},
    {"copy-ahead",       onSchedule<copyAhead>,       Need::Required},
    {"unroll-loops",     onFunction<unrollLoops>},                      // those that load-ahead has marked
    {"plan-epilogues",   onSchedule<planEpilogues>,   Need::Required},  // needs the loops as they will run
    {"announce-epilogues", onSchedule<announceEpilogues>, Need::Required},
    {"skip-masks",       onSchedule<skipMasks>},
    {"assign-layouts",   onSchedule<assignLayouts>,   Need::Required},
    {"place-moves",      onSchedule<placeMoves>,      Need::Required},
    {"plan-trips",       onSchedule<planTrips>,       Need::Required},  // needs the tiles' registers
    {"defer-steps",      onSchedule<deferSteps>,      Need::Required},
    {"order-trips",      onSchedule<orderTrips>,      Need::Required},
    {"choose-widths",    onSchedule<chooseWidths>,    Need::Required},
    {"place-dot-waits",  onSchedule<placeDotWaits>,   Need::Required},  // needs every use, conversions too
    {"trim-buffers",     onSchedule<trimBuffers>},
    {"plan-slots",       onSchedule<planSlots>,       Need::Required},  // needs the buffers' sizes and lives
    {"size-rings",       onSchedule<sizeRings>,       Need::Required},
    {"allocate-shared",  onSchedule<allocateShared>,  Need::Required},  // a buffer lives until its last dot's wait
    {"insert-barriers",  onSchedule<insertBarriers>,  Need::Required},  // needs the buffers' offsets
    {"guard-overlaps",   onSchedule<guardOverlaps>,   Need::Guarded},   // that the passes above have asked for
    {"plan-timing",      onSchedule<planTiming>,      Need::Required},  // needs the barriers
    {"mark-turns",       onSchedule<markTurns>,       Need::Required},
    {"defer-stores",     onSchedule<deferStores>,     Need::Required},
    {"announce-loads",   onSchedule<announceLoads>,   Need::Required},
    {"plan-blocks",      onSchedule<planBlocks>,      Need::Required},  // needs all that takes registers
    {"pair-blocks",      onSchedule<pairBlocks>,      Need::Required},
    {"describe-maps",    onSchedule<describeMaps>,    Need::Required},  // once their boxes are final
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

// Of a choice, such as "store-by-tma:7", or of a pass.
std::string_view passOf(std::string_view choice) { return choice.substr(0, choice.find(':')); }

bool skips(const CompileOptions& options, std::string_view choice) {
  return std::ranges::count(options.skipped, choice) + std::ranges::count(options.skipped, passOf(choice)) > 0;
}

void runPasses(std::span<const Pass> passes, Job& job) {
  for (const Pass& pass : passes) {
    if (pass.need != Need::Required && skips(job.options, pass.name)) continue;
    if (pass.need == Need::Guarded && job.options.plain) continue;
    if (job.schedule) pollInterrupts();  // the GPU's passes work on a copy, which can be thrown away
    if (job.schedule) job.schedule->pass = pass.name;
    pass.run(job);
    if (job.schedule) job.schedule->launch.attribute(std::string(pass.name));
    if (job.options.verifyEachPass) verifyAfter(pass, job.function, true);
  }
  if (!job.options.verifyEachPass) verifyAfter(passes.back(), job.function, false);
}

const Choice* choiceNamed(std::string_view name) {
  const Choice* found = std::ranges::find(kChoices, name, &Choice::name);
  return found == std::end(kChoices) ? nullptr : found;
}

// A choice stands for the pass that carries it out.
const Pass& passNamed(std::string_view name) {
  if (const Choice* choice = choiceNamed(name)) name = choice->pass;
  for (const auto passes : {std::span<const Pass>(kTilePasses), std::span<const Pass>(kGpuPasses)}) {
    if (const auto found = std::ranges::find(passes, name, &Pass::name); found != passes.end()) return *found;
  }
  throw UserError(nullptr, "there is no pass '$0'", name).help("the passes are " + join(passNames()));
}

void numberOrigins(Function& function) {
  for (int count = 0; Op * op : function.walk()) op->origin = ++count;
}

// For a copy of `function`, whose origins are numbered. Both it and the options must outlast the schedule.
Schedule startSchedule(const Function& function, const Target& target, const CompileOptions& options) {
  const int threads = options.numWarps * kWarpSize;
  if (threads > kMaxThreadsPerBlock) throw OutOfResources(function.loc, "threads", threads, kMaxThreadsPerBlock);
  Schedule schedule{target, options.numStages, options.maxRegisters};
  schedule.plan.warps = options.numWarps;
  LaunchPlan& plan = schedule.launch;
  plan.entry = entryName(function);
  plan.threads = threads;
  plan.cooperative = options.cooperative;
  plan.dependentLaunch = options.dependentLaunch && target.hasDependentLaunch;
  plan.waits = options.cooperative || waitsForPrograms(function);
  schedule.keepsThreads = plan.waits || std::ranges::any_of(function.walk(), [](Op* op) { return seesThreads(*op); });
  schedule.allows = [&options](const std::string& choice) {
    const Choice* known = choiceNamed(passOf(choice));
    const bool takesGuard = known ? known->takesGuard : choice != kShareInvariants;
    return !(options.plain && takesGuard) && !skips(options, choice);
  };
  schedule.tile = &function;
  for (const Value* parameter : function.parameters()) {
    plan.parameters.push_back({parameter->name, parameter->type.elementBytes()});
  }
  return schedule;
}

struct Attempt {
  std::unique_ptr<Function> function;
  std::unique_ptr<Schedule> schedule;

  int sharedBytes() const { return schedule->launch.sharedBytes; }
  bool sharesInvariants() const { return std::ranges::any_of(schedule->plan.dots, &DotPlan::isCrowded); }
};

// Finds the best schedule of one variant.
class Scheduler {
 public:
  Scheduler(const Function& tile, const Target& target, CompileOptions options)
      : tile_(tile), target_(target), options_(std::move(options)) {}

  Attempt run() {
    settleSums();
    if (const int programs = options_.residentPrograms; programs > 1) {
      const int asked = options_.maxRegisters, most = registersFor(programs * options_.numWarps);
      options_.maxRegisters = asked > 0 ? std::min(asked, most) : most;
      Attempt attempt = within(sharedBytesFor(programs, target_), kMostStages, 1);
      if (attempt.sharedBytes() <= sharedBytesFor(programs, target_)) return attempt;
      options_.maxRegisters = asked;
    }
    return alone();
  }

 private:
  // Every variant sums in the order of the one that has all its choices and stages. These two passes come before that.
  void settleSums() {
    if (std::ranges::none_of(tile_.walk(), [](const Op* op) { return roundsAsItCombines(*op); })) return;
    CompileOptions fullest = options_;
    fullest.plain = false;
    std::erase_if(fullest.skipped, [](const std::string& name) { return name != "fit-warps" && name != "align-rows"; });
    const bool isFirstAttempt =
        !options_.plain && fullest.skipped == options_.skipped && options_.residentPrograms <= 1;
    if (isFirstAttempt) return;
    const Pass* last = std::ranges::find(kGpuPasses, "assign-layouts", &Pass::name);
    attempt({kGpuPasses, last + 1}, fullest, kMostStages);
  }

  Attempt attempt(std::span<const Pass> passes, const CompileOptions& options, int mostStages) {
    Attempt attempt{clone(tile_), std::make_unique<Schedule>(startSchedule(tile_, target_, options))};
    numberOrigins(*attempt.function);
    attempt.schedule->stageLimit = mostStages;
    attempt.schedule->sumLayouts = sumLayouts_;
    Job job{*attempt.function, options, attempt.schedule.get()};
    runPasses(passes, job);
    sumLayouts_ = attempt.schedule->sumLayouts;
    return attempt;
  }

  // Takes fewer stages, down to `fewestStages`, until the kernel needs at most `budget` bytes of shared memory.
  Attempt withFewerStages(const CompileOptions& options, int budget, int mostStages, int fewestStages) {
    for (;;) {
      Attempt next = attempt(kGpuPasses, options, mostStages);
      mostStages = std::min(mostStages, next.schedule->plan.mostSlots()) - 1;
      if (next.sharedBytes() <= budget || mostStages < fewestStages) return next;
    }
  }

  // As above. If that is not enough, the operands that were put in shared memory to spare registers spill instead.
  Attempt within(int budget, int mostStages, int fewestStages) {
    Attempt first = withFewerStages(options_, budget, mostStages, fewestStages);
    if (first.sharedBytes() <= budget || !first.sharesInvariants()) return first;
    CompileOptions spilling = options_;
    spilling.skipped.emplace_back(kShareInvariants);
    return withFewerStages(spilling, budget, mostStages, fewestStages);
  }

  // Where a block may have all of a multiprocessor.
  Attempt alone() {
    const int limit = target_.sharedBytesPerBlock;
    Attempt best = within(limit, kMostStages, 2);
    if (best.sharedBytes() > limit) {
      const bool hadMaps = !best.schedule->launch.maps.empty();
      // A producer's buffers live as long as the kernel, while those of cp.async make room for the epilogue.
      options_.skipped.insert(options_.skipped.end(), {"load-by-tma", "load-by-producer", "store-by-tma"});
      best = within(limit, kMostStages, 1);
      best.schedule->pass = "load-by-tma";
      if (hadMaps)
        best.schedule->note(tile_.body().yield(), "no TMA: its buffers would not fit in shared memory",
                            "use smaller blocks");
    }
    if (best.sharedBytes() > limit) throw OutOfResources(tile_.loc, "shared memory", best.sharedBytes(), limit);

    const int half = sharedBytesFor(2, target_), stages = best.schedule->plan.mostSlots();
    if (!best.schedule->plan.needsSecondBlock || best.sharedBytes() <= half || stages <= 2) return best;
    Attempt smaller = within(half, stages - 1, 2);
    return std::move(smaller.sharedBytes() <= half ? smaller : best);
  }

  const Function& tile_;
  const Target& target_;
  CompileOptions options_;
  SumLayouts sumLayouts_;
};

// Runs the GPU's passes on `function` itself.
void runInPlace(std::span<const Pass> passes, Function& function, const Target& target, const CompileOptions& options,
                const PassWatcher& watch = {}) {
  const std::unique_ptr<Function> tile = clone(function);
  numberOrigins(function);
  Schedule schedule = startSchedule(*tile, target, options);
  Job job{function, options, &schedule};
  if (watch) watch("", toText(schedule.plan), schedule.launch);
  for (const Pass& pass : passes) {
    runPasses({&pass, 1}, job);
    if (watch) watch(pass.name, toText(schedule.plan), schedule.launch);
  }
}

}  // namespace

void expandComposites(Function& function) {
  expandDescriptors(function);
  expandScaledDots(function);
}

void optimize(Function& function, const CompileOptions& options) {
  for (const std::string& name : options.skipped) passNamed(passOf(name));
  verify(function);
  Job job{function, options};
  runPasses(kTilePasses, job);
}

GpuProgram lowerForGpu(const Function& tile, const Target& target, const CompileOptions& options) {
  const Attempt best = Scheduler(tile, target, options).run();
  LaunchPlan& plan = best.schedule->launch;
  plan.removeUnusedTerms();
  if (options.verifyEachPass) checkOwnSchedule(*best.function, target, plan);
  const int maxRegisters = best.schedule->maxRegisters;
  return {print(*best.function), emitPtx(*best.function, target, plan, maxRegisters), plan, maxRegisters,
          toText(best.schedule->plan)};
}

int mostResidentPrograms(const Target& target, const CompileOptions& options) {
  return mostBlocksOf(options.numWarps, target);
}

void runPass(std::string_view name, Function& function, const Target& target, const CompileOptions& options) {
  verify(function);
  runInPlace({&passNamed(name), 1}, function, target, options);
}

void runNamedPasses(std::span<const std::string> names, Function& function, const Target& target,
                    const CompileOptions& options) {
  verify(function);
  expandComposites(function);
  for (const std::string& name : names) {
    const Pass& pass = passNamed(name);
    if (Job job{function, options}; std::ranges::count(kTilePasses, name, &Pass::name) > 0) runPasses({&pass, 1}, job);
  }
  std::vector<Pass> passes;
  size_t wanted = 0;
  for (const Pass& pass : kGpuPasses) {
    const bool isNamed =
        std::ranges::any_of(names, [&](const std::string& name) { return passNamed(name).name == pass.name; });
    if (isNamed || pass.need == Need::Required) passes.push_back(pass);
    if (isNamed) wanted = passes.size();
  }
  CompileOptions narrowed = options;
  for (const Choice& choice : kChoices) {
    const bool isImplied = choice.name == "specialize-warps" || std::ranges::count(names, choice.pass) > 0;
    if (!isImplied && std::ranges::count(names, choice.name) == 0) narrowed.skipped.emplace_back(choice.name);
  }
  if (wanted > 0) runInPlace(std::span(passes).first(wanted), function, target, narrowed);
}

void watchGpuPasses(Function& function, const Target& target, const CompileOptions& options, const PassWatcher& watch) {
  runInPlace(kGpuPasses, function, target, options, watch);
}

std::vector<std::string_view> passNames() {
  std::vector<std::string_view> names;
  for (const auto passes : {std::span<const Pass>(kTilePasses), std::span<const Pass>(kGpuPasses)}) {
    for (const Pass& pass : passes) {
      if (std::ranges::count(names, pass.name) == 0) names.push_back(pass.name);
    }
  }
  for (const Choice& choice : kChoices) {
    if (choice.name != choice.pass) names.push_back(choice.name);
  }
  return names;
}

}  // namespace tegula
