#include "runtime/stages/assemblers.h"

#include <mutex>
#include <set>

#include "cuda/driver.h"
#include "runtime/process/settings.h"
#include "runtime/stages/stages.h"
#include "support/error.h"

namespace tegula {
namespace {

// The ptxas whose cubins for a target the driver has refused, though it then took the same kernel from another source.
class Refused {
 public:
  void add(const std::string& ptxas, const Target& target) {
    const std::lock_guard lock(mutex_);
    pairs_.emplace(ptxas, target.name);
  }
  bool contains(const std::string& ptxas, const Target& target) {
    const std::lock_guard lock(mutex_);
    return pairs_.contains({ptxas, target.name});
  }

 private:
  std::mutex mutex_;
  std::set<std::pair<std::string, std::string_view>> pairs_;
};

// Never freed, since threads may compile while the process exits.
Refused& refused() {
  static Refused& all = *new Refused;
  return all;
}

std::string installAdvice() {
  return format("install the package $0 or a CUDA toolkit, or set TEGULA_PTXAS_PATH", ptxasPackage());
}

// Tries assemblers in turn, and keeps the refusal that says the most: the first that is about the kernel, rather than
// about the assembler's age.
class Attempts {
 public:
  bool succeeds(const std::function<void()>& attempt) {
    try {
      attempt();
      return true;
    } catch (const UserError& error) {
      if (error.kind() != ErrorKind::Assembler) throw;
      if (!refusal_ || (isAboutAge(*refusal_) && !isAboutAge(error))) refusal_ = error;
      return false;
    }
  }

  [[noreturn]] void fail() {
    if (!refusal_) {
      throw UserError(ErrorKind::Assembler, nullptr, "cannot find ptxas").help(installAdvice());
    }
    if (isAboutAge(*refusal_)) refusal_->help("this kernel needs a later ptxas; " + installAdvice());
    throw UserError(*refusal_);
  }

 private:
  static bool isAboutAge(const UserError& error) {
    return error.message().find("Unsupported .version") != std::string::npos;
  }

  std::optional<UserError> refusal_;
};

const Assembly* assemblyBy(const std::string& ptxas, Stages& stages, Attempts& attempts) {
  const Assembly* assembly = nullptr;
  attempts.succeeds([&] { assembly = &stages.assembly(ptxas); });
  return assembly;
}

void loadCubin(const std::string& ptxas, const Assembly& assembly,
               const std::function<void(const std::string&)>& load) {
  try {
    load(assembly.cubin);
  } catch (UserError& error) {
    if (error.kind() == ErrorKind::Assembler && isTooNewForDriver(ptxas)) {
      error.help(format("$0 is too new for this driver; $1", ptxas, installAdvice()));
    }
    throw;
  }
}

enum class Fitness { Good, Dated, TooNew };

// ptxas 12.0 serializes the warpgroup dots of attention, and 12.4 does not.
Fitness fitnessOf(const std::string& ptxas) {
  constexpr int kLeastGood = 12040;
  if (isTooNewForDriver(ptxas)) return Fitness::TooNew;
  return releaseOf(ptxas) < kLeastGood ? Fitness::Dated : Fitness::Good;
}

}  // namespace

bool isTooNewForDriver(const std::string& ptxas) {
  const std::optional<int> driver = cuda::installedVersion();
  return driver && releaseOf(ptxas) / 1000 > *driver / 1000;
}

std::string ptxasPackage() {
  return cuda::installedVersion().value_or(0) / 1000 == 12 ? "nvidia-cuda-nvcc-cu12" : "nvidia-cuda-nvcc";
}

Assemblers::Assemblers(const std::string& ptxas, std::vector<std::string> toolFolders)
    : only_(setting("ASSEMBLER")),
      chosen_(ptxas.empty() ? setting("PTXAS_PATH") : ptxas),
      toolFolders_(std::move(toolFolders)) {
  if (only_.empty() || only_ == "ptxas" || only_ == "driver") return;
  throw UserError(ErrorKind::Launch, nullptr, format("TEGULA_ASSEMBLER may be ptxas or driver, not '$0'", only_));
}

bool Assemblers::anyPtxas(const std::function<bool(const std::string&)>& takes) const {
  if (!chosen_.empty()) return takes(chosen_);
  const std::vector<std::string> found = findEachPtxas(toolFolders_);
  for (const Fitness fitness : {Fitness::Good, Fitness::Dated, Fitness::TooNew}) {
    for (const std::string& ptxas : found) {
      if (fitnessOf(ptxas) == fitness && takes(ptxas)) return true;
    }
  }
  return false;
}

bool Assemblers::isWorthLoading(const std::string& ptxas, const Target& target) const {
  if (only_ == "ptxas") return true;
  if (refused().contains(ptxas, target)) return false;
  if (!chosen_.empty() || fitnessOf(ptxas) == Fitness::Good) return true;
  return fitnessOf(ptxas) == Fitness::Dated &&
         releaseOf(ptxas) >= cuda::installedVersion();  // else the driver is better
}

std::vector<std::string> Assemblers::ptxases() const {
  std::vector<std::string> all;
  anyPtxas([&](const std::string& ptxas) {
    all.push_back(ptxas);
    return false;
  });
  return all;
}

bool Assemblers::eachPtxasPredates(int release) const {
  return !anyPtxas([&](const std::string& ptxas) { return releaseOf(ptxas) >= release; }) && !ptxases().empty();
}

bool Assemblers::allForGpuPredate(int release) const {
  if (only_ != "ptxas" && cuda::installedVersion() >= release) return false;
  const auto serves = [&](const std::string& ptxas) {
    return releaseOf(ptxas) >= release && !isTooNewForDriver(ptxas);
  };
  return only_ == "driver" || !anyPtxas(serves);
}

const Assembly& Assemblers::assemble(Stages& stages) const {
  Attempts attempts;
  const Assembly* assembly = nullptr;
  if (!anyPtxas([&](const std::string& ptxas) { return (assembly = assemblyBy(ptxas, stages, attempts)); })) {
    attempts.fail();
  }
  return *assembly;
}

const Assembly* Assemblers::likelyAssembly(Stages& stages) const {
  if (only_ == "driver") return nullptr;
  Attempts attempts;
  const Assembly* assembly = nullptr;
  anyPtxas([&](const std::string& ptxas) {
    if (isWorthLoading(ptxas, stages.target())) assembly = assemblyBy(ptxas, stages, attempts);
    return assembly != nullptr;
  });
  return assembly;
}

const Assembly* Assemblers::offer(Stages& stages, const std::function<void(const std::string&)>& load) const {
  Attempts attempts;
  std::vector<std::string> passedOver;
  const Assembly* assembly = nullptr;
  const auto loadsCubinOf = [&](const std::string& ptxas) {
    assembly = isWorthLoading(ptxas, stages.target()) ? assemblyBy(ptxas, stages, attempts) : nullptr;
    if (!assembly) return false;
    if (attempts.succeeds([&] { loadCubin(ptxas, *assembly, load); })) return true;
    passedOver.push_back(ptxas);
    return false;
  };
  if (only_ == "driver" || !anyPtxas(loadsCubinOf)) {
    assembly = nullptr;
    if (only_ == "ptxas" || !attempts.succeeds([&] { withHeaderAsDemanded(stages.program().ptx, load); })) {
      attempts.fail();
    }
  }
  for (const std::string& ptxas : passedOver) refused().add(ptxas, stages.target());
  return assembly;
}

}  // namespace tegula
