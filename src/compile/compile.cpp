#include "compile/compile.h"

#include <algorithm>

#include "analysis/dead_code.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "opt/passes.h"

namespace tegula {
namespace {

// One kernel on its way through the passes.
struct Job {
  Function& function;
  const CompileOptions& options;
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

constexpr Pass kTilePasses[] = {
    {"simplify", onFunction<simplify>},
    {"merge-common", onFunction<mergeCommon>},
    {"fold-ranges", onFunction<foldRanges>},
    {"carry-offsets", onFunction<carryOffsets>},
    {"remove-dead-code", onFunction<removeDeadCode>},
    {"simplify", onFunction<simplify>},  // merging has made operands equal, and ranges have made them constant
    {"hoist-invariants", onFunction<hoistInvariants>},
    {"merge-common", onFunction<mergeCommon>},
    {"remove-dead-code", onFunction<removeDeadCode>},
    {"fold-accumulators", onFunction<foldAccumulators>},
    {"fuse-floats", [](Job& job) { job.options.fuseFloats ? fuseFloats(job.function) : void(); }},
    {"remove-dead-code", onFunction<removeDeadCode>},
};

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
  for (const Pass& pass : kTilePasses) {
    if (pass.name == name) return pass;
    if (std::ranges::count(names, pass.name) == 0) names.push_back(pass.name);
  }
  throw UserError(nullptr, "there is no pass '$0'", name).help("the passes are " + join(names));
}

}  // namespace

void optimize(Function& function, const CompileOptions& options) {
  for (const std::string& name : options.skipped) passNamed(name);
  verify(function);
  Job job{function, options};
  runPasses(kTilePasses, job);
}

GpuProgram lowerForGpu(const Function& tile, const Target& target, const CompileOptions& /*options*/) {
  throw UserError(tile.loc, "this build cannot compile for $0", target.name);
}

void runPass(std::string_view name, Function& function, const Target& /*target*/, const CompileOptions& options) {
  const Pass& pass = passNamed(name);
  verify(function);
  Job job{function, options};
  pass.run(job);
  verifyAfter(pass, function, true);
}

}  // namespace tegula
