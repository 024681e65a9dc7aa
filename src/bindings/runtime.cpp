// Compiled kernels, executors and settings.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "analysis/effects.h"
#include "bindings/bindings.h"
#include "bindings/specializer.h"
#include "compile/interrupts.h"
#include "cuda/context.h"
#include "ir/verify.h"
#include "runtime/cache/digest.h"
#include "runtime/kernel/kernel.h"
#include "runtime/process/settings.h"
#include "runtime/records/json.h"

// Python knows a variant by its name.
template <>
struct nanobind::detail::type_caster<tegula::Variant> {
  NB_TYPE_CASTER(tegula::Variant, const_name("str"))

  bool from_python(handle source, uint32_t, cleanup_list*) noexcept {
    try {
      value = tegula::Variant::named(cast<std::string_view>(source));
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }
};

namespace tegula {
namespace {

SourceLoc callerLoc() {
  const nb::object place = nb::module_::import_("tegula.runtime.caller").attr("caller_place")();
  if (place.is_none()) return nullptr;
  return makeLoc({.file = nb::cast<std::string>(place[0]),
                  .line = nb::cast<int>(place[1]),
                  .column = nb::cast<int>(place[2]),
                  .endColumn = nb::cast<int>(place[3]),
                  .text = nb::cast<std::string>(place[4])});
}

std::unique_ptr<Kernel> compileKernel(std::shared_ptr<Function> function, nb::handle options, std::string_view executor,
                                      std::vector<std::string> toolFolders, std::string cacheFolder, std::string ptxas,
                                      bool isLazy) {
  CompileOptions compileOptions = compileOptionsOf(options);
  try {
    const nb::gil_scoped_release released;
    auto kernel = std::make_unique<Kernel>(std::move(function), std::move(compileOptions), Executor::named(executor),
                                           Places{std::move(toolFolders), std::move(cacheFolder), std::move(ptxas)});
    if (!isLazy) kernel->schedule();
    return kernel;
  } catch (const UserError& error) {
    rethrowAtCaller(error);
  }
}

// For each parameter, whether the kernel may read and whether it may write through it.
std::vector<std::pair<bool, bool>> memoryEffects(const Function& function) {
  std::vector<std::pair<bool, bool>> effects;
  for (const MemoryUse use : memoryUses(function)) effects.emplace_back(use.reads, use.writes);
  return effects;
}

// The capability, multiprocessors and shared bytes for each block of a GPU, or of the one that an executor stands for.
nb::typed<nb::tuple, int, int, int> propertiesOf(std::string_view device) {
  const Executor executor = Executor::named(device);
  const Target& target = executor.target();
  const bool isGpu = executor.kind == Executor::Kind::Cuda;
  return nb::make_tuple(target.capability, isGpu ? cuda::gpuAt(executor.index).multiprocessors : target.multiprocessors,
                        target.sharedBytesPerBlock);
}

// The stream that a launch with these arguments takes.
uintptr_t streamFor(const nb::sequence& values, int gpu) {
  Specializer specializer;
  for (const nb::handle value : values) specializer.addArgument(value.ptr(), {"an argument"});
  return numberOf(specializer.arrays.streamOn(gpu));
}

void bindKernel(nb::module_& module) {
  nb::class_<Kernel>(module, "Kernel")
      .def_prop_ro("name", &Kernel::name)
      .def_prop_ro("device", [](const Kernel& kernel) { return toText(kernel.executor()); })
      .def_prop_ro("last_variant", [](const Kernel& kernel) { return kernel.lastVariant().name(); })
      .def("last_counters", [](Kernel& kernel) { return listOf(withoutGil([&] { return kernel.lastCounters(); })); })
      .def("prepare", &Kernel::prepare, WithoutGil(), "variant"_a)
      .def("key", &Kernel::key, WithoutGil(), "variant"_a)
      .def("folder", &Kernel::folder, WithoutGil(), "variant"_a)
      .def("report", &Kernel::report, WithoutGil(), "variant"_a)
      .def("tile", &Kernel::tile, WithoutGil())
      .def(
          "record", [](Kernel& kernel, const Variant& variant) { return kernel.record(variant).print(); }, WithoutGil(),
          "variant"_a)
      .def(
          "choices", [](Kernel& kernel, const Variant& variant) { return kernel.program(variant).choices; },
          WithoutGil(), "variant"_a)
      .def(
          "sched", [](Kernel& kernel, const Variant& variant) { return kernel.program(variant).sched; }, WithoutGil(),
          "variant"_a)
      .def(
          "ptx", [](Kernel& kernel, const Variant& variant) { return kernel.program(variant).ptx; }, WithoutGil(),
          "variant"_a)
      .def(
          "cubin",
          [](Kernel& kernel, const Variant& variant) {
            const std::string cubin = withoutGil([&] { return kernel.cubin(variant); });
            return nb::bytes(cubin.data(), cubin.size());
          },
          "variant"_a)
      .def("plan",
           [](Kernel& kernel, const Variant& variant) {
             const LaunchPlan& plan = *withoutGil([&] { return &kernel.program(variant).plan; });
             nb::list notes;
             for (const Remark& remark : plan.remarks) notes.append(toText(remark));
             return nb::make_tuple(plan.threads, plan.sharedBytes, plan.guards.size(), nb::tuple(notes));
           })
      .def(
          "suits_any_launcher",
          [](Kernel& kernel, const Variant& variant) {
            const LaunchPlan& plan = kernel.program(variant).plan;
            return plan.suitsEveryLaunch() && plan.residentBlocks == 0;
          },
          WithoutGil(), "variant"_a)
      .def(
          "resources",
          [](Kernel& kernel, const Variant& variant) {
            const ResourceUse use = withoutGil([&] { return kernel.resources(variant); });
            return std::pair(use.registers, use.localBytes);
          },
          "variant"_a);
  module.def("compile_kernel", &compileKernel, "function"_a, "options"_a, "device"_a, "tool_folders"_a,
             "cache_folder"_a = "", "ptxas"_a = "", "is_lazy"_a = false);
  module.def("parse_function", &readTileIr, "text"_a, "file_name"_a);
  module.def("memory_effects", &memoryEffects, "function"_a);
}

void handleInterruptsAndForks() {
  // Python runs signal handlers on the first thread alone, so the others need not wait for the GIL.
  setInterruptCheck([] {
    if (syscall(SYS_gettid) == getpid()) checkSignals();
  });
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("before") = nb::cpp_function(&closeForkGate, WithoutGil()),
      nb::arg("after_in_parent") = nb::cpp_function(&openForkGateInParent),
      nb::arg("after_in_child") = nb::cpp_function(&openForkGateInChild));
}

}  // namespace

CompileOptions compileOptionsOf(nb::handle options) {
  return {.numWarps = nb::cast<int>(options.attr("num_warps")),
          .numStages = nb::cast<int>(options.attr("num_stages")),
          .maxRegisters = nb::cast<std::optional<int>>(options.attr("maxnreg")).value_or(0),
          .fuseFloats = nb::cast<bool>(options.attr("enable_fp_fusion")),
          .cooperative = nb::cast<bool>(options.attr("launch_cooperative_grid")),
          .dependentLaunch = nb::cast<bool>(options.attr("launch_pdl")),
          .verifyEachPass = nb::cast<bool>(options.attr("verify")),
          .skipped = nb::cast<std::vector<std::string>>(options.attr("skip_passes"))};
}

void rethrowAtCaller(const UserError& error) {
  if (error.loc()) throw;
  if (const auto* shortage = dynamic_cast<const OutOfResources*>(&error)) {
    throw OutOfResources(callerLoc(), shortage->resource, shortage->required, shortage->limit);
  }
  UserError placed(error.kind(), callerLoc(), error.message());
  if (!error.advice().empty()) placed.help(error.advice());
  throw UserError(placed);
}

void bindRuntime(nb::module_& module) {
  // Kernels are mostly globals, which CPython need not free before it exits.
  nb::set_leak_warnings(false);
  handleInterruptsAndForks();
  bindKernel(module);
  bindArrays(module);
  bindDispatcher(module);
  module.def("setting", &setting, nb::sig("def setting(name: str, /) -> str"));
  module.def("cache_folder", &cacheFolder);
  module.def("gpu_count", &cuda::gpuCount);
  module.def("wait_for_gpu", &cuda::waitForCurrentGpu, WithoutGil());
  module.def("stream_for", &streamFor,
             nb::sig("def stream_for(arguments: collections.abc.Sequence[object], gpu: int, /) -> int"));
  module.def("properties_of", &propertiesOf, "device"_a);
  module.def("build_identity", &buildIdentity);
  module.def(
      "describe_at_caller", [](std::string_view message) { return describeAt(callerLoc(), "error", message); },
      "message"_a);
}

}  // namespace tegula
