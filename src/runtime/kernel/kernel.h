// One specialization of a kernel, on one executor. It chooses a variant for each launch, and a Runner runs that.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>

#include "compile/compile.h"
#include "runtime/executors/runner.h"
#include "runtime/kernel/variant.h"
#include "runtime/process/fork_gate.h"

namespace tegula {

class Edits;
class Source;
class Stages;
class WrittenParameters;

// Where a kernel's files and tools are. What is empty is taken from the settings.
struct Places {
  std::vector<std::string> toolFolders;  // the last places to look in
  std::string cacheFolder, ptxas;
};

// Safe to use from several threads. Settings are read once, at construction.
class Kernel {
 public:
  // Takes over the function. For `sim` and `cuda` it compiles nothing yet.
  Kernel(std::shared_ptr<Function> function, CompileOptions options, Executor executor, Places places = {});
  ~Kernel();

  // The arguments are settled, and were specialized as the function was. Only a launch with GPU arrays is asynchronous.
  void launch(Grid grid, const Arguments& arguments, cuda::Stream stream, const HostHooks& hooks);

  // How many a launch on the stream has, on `sim` or `cuda`; in a green context, fewer than the GPU. It takes a call or
  // two of the driver's, and makes no context.
  int multiprocessorsFor(cuda::Stream stream) const;

  // Compiles as far as every launch needs.
  void schedule();

  // The variant that such a launch would take, which is then scheduled.
  const Variant& variantFor(Grid grid, const Arguments& arguments, cuda::Stream stream);

  // Does the work of a first launch: assembling and, unless that would make a GPU's context, loading.
  void prepare(const Variant& variant);

  const std::string& name() const;
  Executor executor() const { return executor_; }  // sim, where cpu cannot run this kernel
  std::string key(const Variant& variant);
  std::string folder(const Variant& variant);
  const std::string& tile();
  const GpuProgram& program(const Variant& variant);
  const std::string& cubin(const Variant& variant);
  std::string report(const Variant& variant) { return assemblerReport(variant).text; }
  ResourceUse resources(const Variant& variant) { return assemblerReport(variant).resources; }
  Json record(const Variant& wanted, bool withProgram = true);  // its options, stages and plan

  // Of the latest launch. Counters are empty unless it ran on sim.
  const Variant& lastVariant() const;
  sim::Counters lastCounters();

 private:
  struct Code;
  struct Fallback;

  Kernel& withOffsetChecks();
  Code& codeOf(const Variant& variant);
  const LaunchPlan& planOf(Code& code);

  // The code itself or, where it builds tensor maps and no assembler at hand takes that, the one that builds none.
  // Schedules it.
  Code& assemblable(Code& code);
  Code& assemblable(const Variant& variant) { return assemblable(codeOf(variant)); }

  // The first code, from `first` on, whose guards hold. Each is scheduled when it is first tried.
  Code& choose(Code& first, Grid grid, const Arguments& arguments, cuda::Stream stream,
               std::vector<TensorMapValues>& maps);
  int residentProgramsFor(Grid grid, cuda::Stream stream) const;
  Code& fallbackOf(Code& code, std::span<const std::string_view> failed, int residentPrograms);
  Variant variantAfter(const Variant& variant, std::span<const std::string_view> failed, int residentPrograms);

  const LoadedCode& ready(Code& code, cuda::Stream stream = nullptr);
  const LoadedCode& load(Code& code, cuda::Stream stream);
  Observers observersOf(Code& code);
  Stages& stages(Code& code);
  Stages& stages(const Variant& variant) { return stages(codeOf(variant)); }
  std::optional<AssemblerReport> reportWithoutLoading(Code& code);
  AssemblerReport assemblerReport(const Variant& variant);
  void refuseReadOnly(const Arguments& arguments);
  void keepCounters(sim::Counters counters);

  CompileOptions options_;
  Executor executor_;
  Assemblers assemblers_;
  std::unique_ptr<Runner> runner_;
  bool isTraced_;
  std::unique_ptr<Function> asBuilt_;  // on cpu and sim, to add checks to

  GatedMutex mutex_;  // guards what follows; a launch that finds its code loaded does not take it
  std::unique_ptr<Source> source_;
  std::unique_ptr<Edits> edits_;
  std::list<Fallback> fallbacks_;
  std::unique_ptr<Kernel> withOffsetChecks_;
  std::unique_ptr<WrittenParameters> written_;
  sim::Counters counters_;

  GatedMutex codesMutex_;  // may be taken within the other
  std::list<Code> codes_;
  Code* fast_;
  std::atomic<const Code*> last_;
};

}  // namespace tegula
