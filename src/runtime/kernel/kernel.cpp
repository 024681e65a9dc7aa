#include "runtime/kernel/kernel.h"

#include <algorithm>

#include "ir/builder.h"
#include "opt/check_offsets.h"
#include "ptx/version.h"
#include "runtime/executors/cpu_runner.h"
#include "runtime/executors/gpu_runner.h"
#include "runtime/executors/read_only.h"
#include "runtime/executors/sim_runner.h"
#include "runtime/process/settings.h"
#include "runtime/records/records.h"
#include "runtime/records/reports.h"
#include "runtime/stages/stages.h"
#include "runtime/trace/trace.h"

namespace tegula {
namespace {

// Of one kernel. Launches that fail their guards in yet other ways take the plain variant.
constexpr size_t kMostFallbacks = 256;

// In a smaller array, an offset that overflows is out of bounds, which cpu and sim report in any case.
bool exceeds32Bits(const HostStorage& storage) { return storage.end - storage.begin > uint64_t(1) << 31; }

void dump(Stages& stages, const Variant& variant, const Edits& edits) {
  edits.dumpTile(stages.tile());
  try {
    edits.dumpProgram(variant.name(), stages.program());
  } catch (const UserError&) {
    return;  // `cpu` runs what no GPU could, and other launches will meet the error again
  }
}

// What cpu cannot run, the simulator does.
std::unique_ptr<Runner> runnerFor(Executor executor, Source& source, const CompileOptions& options,
                                  bool hasEditedProgram) {
  if (!executor.isOnHost()) return gpuRunner(executor);
  if (!executor.runsPtx() && !hasEditedProgram) {
    if (std::unique_ptr<Runner> runner = cpuRunner(executor, source.optimized(options))) return runner;
  }
  return simRunner({Executor::Kind::Sim, executor.index});
}

}  // namespace

// What has been made of one variant. A warm launch reads only the atomics.
struct Kernel::Code {
  Variant variant;
  std::unique_ptr<Stages> stages;
  std::unique_ptr<LoadedCode> loaded;
  std::once_flag traced;
  std::atomic<Code*> assemblable = nullptr;
  std::atomic<const LaunchPlan*> plan = nullptr;
  std::atomic<const LoadedCode*> ready = nullptr;
  std::atomic<const Fallback*> fallbacks = nullptr;
};

// Where the launches went that some code did not suit for these reasons.
struct Kernel::Fallback {
  std::vector<std::string> failed;
  int residentPrograms;
  Code* code;
  const Fallback* next;
};

Kernel::Kernel(std::shared_ptr<Function> function, CompileOptions options, Executor executor, Places places)
    : options_(std::move(options)),
      executor_(executor),
      assemblers_(places.ptxas, places.toolFolders),
      isTraced_(trace::isOn()),
      source_(std::make_unique<Source>(std::move(function))),
      fast_(&codes_.emplace_back()),
      last_(fast_) {
  const InsideForkGate inside;
  const trace::Span span("compile", name());
  if (places.cacheFolder.empty()) places.cacheFolder = cacheFolder();
  options_.installation = {places.cacheFolder, setting("NVRTC_PATH"), std::move(places.toolFolders)};
  edits_ = Edits::of(source_->asBuilt(), options_, executor_.target());
  if (std::unique_ptr<Function> edited = edits_ ? edits_->editedTile() : nullptr) source_->replace(std::move(edited));
  const bool hasEditedProgram = edits_ && edits_->hasEditedProgram();
  if (executor_.isOnHost() && !source_->isEdited() && !hasEditedProgram) asBuilt_ = clone(source_->asBuilt());
  runner_ = runnerFor(executor_, *source_, options_, hasEditedProgram);
  executor_ = runner_->executor();
  if (!executor_.runsPtx()) schedule();
}

Kernel::~Kernel() = default;

int Kernel::multiprocessorsFor(cuda::Stream stream) const { return runner_->multiprocessorsFor(stream); }

void Kernel::schedule() { planOf(*fast_); }

const Variant& Kernel::variantFor(Grid grid, const Arguments& arguments, cuda::Stream stream) {
  std::vector<TensorMapValues> maps;
  return choose(*fast_, grid, arguments, stream, maps).variant;
}

const Variant& Kernel::lastVariant() const { return last_.load(std::memory_order_acquire)->variant; }

void Kernel::launch(Grid grid, const Arguments& arguments, cuda::Stream stream, const HostHooks& hooks) {
  if (grid[0] == 0 || grid[1] == 0 || grid[2] == 0) return;
  if (asBuilt_ && std::ranges::any_of(arguments.hostStorages(), exceeds32Bits)) {
    Kernel& checked = withOffsetChecks();
    checked.launch(grid, arguments, stream, hooks);
    last_.store(&codeOf(checked.lastVariant()), std::memory_order_release);
    return keepCounters(checked.lastCounters());
  }
  // On the host, the write itself is reported.
  if (!arguments.readOnlyArrays().empty() && !executor_.isOnHost()) refuseReadOnly(arguments);
  thread_local std::vector<TensorMapValues> storage;
  std::vector<TensorMapValues>& maps = storage;
  for (Code* code = fast_;;) {
    code = &choose(*code, grid, arguments, stream, maps);
    last_.store(code, std::memory_order_release);
    if (ready(*code, stream).run({grid, arguments, stream, hooks}, maps)) return;
    TEGULA_CHECK(!code->variant.isPlain);
    static constexpr std::string_view kMaps[] = {"load-by-tma", "store-by-tma"};
    code = &fallbackOf(*code, kMaps, code->variant.residentPrograms);
  }
}

void Kernel::refuseReadOnly(const Arguments& arguments) {
  const std::lock_guard lock(mutex_);
  if (!written_) written_ = std::make_unique<WrittenParameters>(source_->optimized(options_));
  written_->refuseReadOnly(arguments);
}

Kernel& Kernel::withOffsetChecks() {
  const std::lock_guard lock(mutex_);
  if (!withOffsetChecks_) {
    std::shared_ptr<Function> function = clone(*asBuilt_);
    checkOffsets(*function, {Opcode::Add, Opcode::Sub, Opcode::Mul, Opcode::Shl});
    const Places places{options_.installation.toolFolders, options_.installation.cacheFolder,
                        assemblers_.chosenPtxas()};
    withOffsetChecks_ = std::make_unique<Kernel>(std::move(function), options_, executor_, places);
    withOffsetChecks_->asBuilt_.reset();
  }
  return *withOffsetChecks_;
}

Kernel::Code& Kernel::codeOf(const Variant& variant) {
  const std::lock_guard lock(codesMutex_);
  const auto known = std::ranges::find(codes_, variant, &Code::variant);
  if (known != codes_.end()) return *known;
  codes_.emplace_back().variant = variant;
  return codes_.back();
}

const LaunchPlan& Kernel::planOf(Code& code) {
  if (const LaunchPlan* plan = code.plan.load(std::memory_order_acquire)) return *plan;
  const std::lock_guard lock(mutex_);
  const LaunchPlan& plan = runner_->planOf(stages(code));
  code.plan.store(&plan, std::memory_order_release);
  return plan;
}

Kernel::Code& Kernel::assemblable(Code& code) {
  if (Code* known = code.assemblable.load(std::memory_order_acquire)) return *known;
  static constexpr std::string_view kBuilding[] = {"build-maps"};
  const std::lock_guard lock(mutex_);
  Stages& made = stages(code);
  const bool isTooRecent = !made.edit() && ptx::buildsMaps(made.program().ptx) &&
                           (executor_.isOnHost() ? assemblers_.eachPtxasPredates(ptx::kReleaseThatBuildsMaps)
                                                 : assemblers_.allForGpuPredate(ptx::kReleaseThatBuildsMaps));
  const bool givesUp = isTooRecent && std::ranges::count(code.variant.without, kBuilding[0]) == 0;
  Code& found = givesUp ? codeOf(code.variant.givingUp(kBuilding)) : code;
  code.assemblable.store(&found, std::memory_order_release);
  return found;
}

Kernel::Code& Kernel::choose(Code& first, Grid grid, const Arguments& arguments, cuda::Stream stream,
                             std::vector<TensorMapValues>& maps) {
  Code& code = executor_.runsPtx() ? assemblable(first) : first;
  const LaunchPlan& plan = planOf(code);
  maps.resize(plan.maps.size());
  if (plan.suitsEveryLaunch() && code.variant.residentPrograms == 1) return code;
  thread_local std::vector<std::string_view> failed;
  plan.evaluate(
      arguments.words(), grid, maps, [&](int a, int b) { return arguments.areApart(a, b); }, failed);
  const int resident = plan.waits ? residentProgramsFor(grid, stream) : code.variant.residentPrograms;
  if ((failed.empty() || code.variant.isPlain) && resident == code.variant.residentPrograms) return code;
  return choose(fallbackOf(code, failed, resident), grid, arguments, stream, maps);
}

// A grid that no code could make resident cannot be counting on that.
int Kernel::residentProgramsFor(Grid grid, cuda::Stream stream) const {
  const int64_t needed = tg_programs_per_multiprocessor(grid.data(), multiprocessorsFor(stream));
  return needed > 1 && needed <= mostResidentPrograms(executor_.target(), options_) ? int(needed) : 1;
}

Kernel::Code& Kernel::fallbackOf(Code& code, std::span<const std::string_view> failed, int residentPrograms) {
  for (const Fallback* known = code.fallbacks.load(std::memory_order_acquire); known; known = known->next) {
    if (known->residentPrograms == residentPrograms && std::ranges::equal(known->failed, failed)) return *known->code;
  }
  const std::lock_guard lock(mutex_);
  Code& lesser = codeOf(variantAfter(code.variant, failed, residentPrograms));
  if (fallbacks_.size() >= kMostFallbacks) return lesser;
  fallbacks_.push_back({{failed.begin(), failed.end()}, residentPrograms, &lesser, code.fallbacks.load()});
  code.fallbacks.store(&fallbacks_.back(), std::memory_order_release);
  return lesser;
}

// The user's edit of one of the usual variants comes first, as it would otherwise hardly ever run.
Variant Kernel::variantAfter(const Variant& variant, std::span<const std::string_view> failed, int residentPrograms) {
  if (edits_ && !failed.empty() && residentPrograms == 1) {
    const Variant usual[] = {{}, Variant::unaligned(), Variant::withoutMaps(), Variant::plain()};
    for (const Variant* next = std::ranges::find(usual, variant); next < std::end(usual) - 1;) {
      if (edits_->hasEditedProgram((++next)->name())) return *next;
    }
  }
  Variant lesser = variant.givingUp(failed);
  if (fallbacks_.size() >= kMostFallbacks && !failed.empty()) lesser = Variant::plain();
  lesser.residentPrograms = residentPrograms;
  return lesser;
}

const LoadedCode& Kernel::ready(Code& code, cuda::Stream stream) {
  const LoadedCode* loaded = code.ready.load(std::memory_order_acquire);
  return loaded ? *loaded : load(code, stream);
}

const LoadedCode& Kernel::load(Code& code, cuda::Stream stream) {
  const std::lock_guard lock(mutex_);
  if (code.loaded) return *code.loaded;
  const trace::Span span("compile", name());
  Stages& made = stages(code);
  try {
    code.loaded = runner_->load(made, assemblers_, stream, observersOf(code));
  } catch (const UserError& error) {
    if (made.edit()) made.edit()->blame(error);
    throw;
  }
  code.ready.store(code.loaded.get(), std::memory_order_release);
  return *code.loaded;
}

Observers Kernel::observersOf(Code& code) {
  Observers observers{.keepCounters = [this](sim::Counters counters) { keepCounters(std::move(counters)); }};
  if (!isTraced_) return observers;
  observers.startTrace = [this, &code](Grid grid, std::span<const uint64_t> words) -> Json {
    std::call_once(code.traced, [&] { trace::record("kernel", record(code.variant, executor_.runsPtx())); });
    return trace::launchOf(key(code.variant), grid, words).set("device", toText(executor_));
  };
  return observers;
}

Stages& Kernel::stages(Code& code) {
  if (!code.stages) {
    code.stages = std::make_unique<Stages>(*source_, code.variant.applyTo(options_), executor_.target(),
                                           edits_ ? edits_->editedProgram(code.variant.name()) : std::nullopt);
    if (edits_ && edits_->dumps()) dump(*code.stages, code.variant, *edits_);
  }
  return *code.stages;
}

// Loading may make a context, which a question should not. Nothing where only loading can tell.
std::optional<AssemblerReport> Kernel::reportWithoutLoading(Code& code) {
  const std::lock_guard lock(mutex_);
  if (std::optional<AssemblerReport> report = code.loaded ? code.loaded->report() : std::nullopt) return report;
  const Assembly* assembly = runner_->likelyAssembly(stages(code), assemblers_);
  if (!assembly) return std::nullopt;
  return AssemblerReport{assembly->report, resourcesIn(assembly->report)};
}

AssemblerReport Kernel::assemblerReport(const Variant& variant) {
  Code& code = assemblable(variant);
  if (std::optional<AssemblerReport> report = reportWithoutLoading(code)) return std::move(*report);
  return ready(code).report().value();
}

void Kernel::prepare(const Variant& variant) {
  Code& code = executor_.runsPtx() ? assemblable(variant) : codeOf(variant);
  if (runner_->loadingMakesContext()) {
    reportWithoutLoading(code);
  } else {
    ready(code);
  }
}

const std::string& Kernel::name() const { return source_->name(); }

std::string Kernel::key(const Variant& variant) {
  const std::lock_guard lock(mutex_);
  return stages(variant).key();
}

std::string Kernel::folder(const Variant& variant) {
  const std::lock_guard lock(mutex_);
  const std::string& cached = stages(variant).folder();
  return cached.empty() ? edits_->overrideFolder() : cached;
}

const std::string& Kernel::tile() {
  const std::lock_guard lock(mutex_);
  return stages(*fast_).tile();
}

const GpuProgram& Kernel::program(const Variant& variant) {
  Code& code = assemblable(variant);
  const std::lock_guard lock(mutex_);
  return stages(code).program();
}

const std::string& Kernel::cubin(const Variant& variant) {
  Code& code = assemblable(variant);
  const std::lock_guard lock(mutex_);
  return assemblers_.assemble(stages(code)).cubin;
}

Json Kernel::record(const Variant& wanted, bool withProgram) {
  const Variant& variant = withProgram ? assemblable(wanted).variant : wanted;
  Json json;
  json.set("name", name()).set("key", key(variant)).set("variant", variant.name()).set("device", toText(executor_));
  json.set("target", toJson(executor_.target())).set("options", toJson(options_)).set("tile", tile());
  runner_->describe(json);
  if (!withProgram) return json;
  const GpuProgram& made = program(variant);
  json.set("resident_programs", variant.residentPrograms);
  json.set("most_resident_programs", mostResidentPrograms(executor_.target(), options_));
  json.set("choices", made.choices);
  return json.set("sched", made.sched).set("ptx", made.ptx).set("plan", toJson(made.plan));
}

void Kernel::keepCounters(sim::Counters counters) {
  const std::lock_guard lock(mutex_);
  counters_ = std::move(counters);
}

sim::Counters Kernel::lastCounters() {
  const std::lock_guard lock(mutex_);
  return counters_;
}

}  // namespace tegula
