#include "runtime/stages/stages.h"

#include "ir/text.h"
#include "runtime/cache/cache_folder.h"
#include "runtime/cache/digest.h"
#include "runtime/process/settings.h"
#include "runtime/records/records.h"
#include "runtime/trace/trace.h"
#include "support/files.h"

namespace tegula {

Source::Source(std::shared_ptr<Function> function)
    : function_(std::move(function)), name_(function_->name), digest_(tegula::digest(print(*function_))) {}

const Function& Source::optimized(const CompileOptions& options) {
  if (!optimized_) {
    optimized_ = true;
    try {
      optimize(*function_, options);
    } catch (...) {
      failure_ = std::current_exception();
    }
  }
  if (failure_) std::rethrow_exception(failure_);
  return *function_;
}

void Source::replace(std::shared_ptr<Function> edited) {
  function_ = std::move(edited);
  digest_ = tegula::digest("edited " + print(*function_));
  optimized_ = isEdited_ = true;
}

Stages::Stages(Source& source, CompileOptions options, const Target& target, std::optional<EditedProgram> edit)
    : source_(source),
      options_(std::move(options)),
      target_(target),
      edit_(std::move(edit)),
      key_(digest(format("$0 $1 $2 $3 $4 $5 $6$7", buildIdentity(), source.digest(), target.name,
                         target.sharedBytesPerBlock, target.sharedBytesPerMultiprocessor,
                         target.threadsPerMultiprocessor, toJson(options_).print(), edit_ ? edit_->digest : ""))) {
  if (edit_) program_ = edit_->program;
  if (edit_ || source.isEdited()) return;
  entry_ = CacheEntry(entryFolder(options_.installation.cacheFolder, source.name(), key_), source.name());
  const Json* recorded = entry_.field("key");
  if (!recorded || recorded->text() != key_ || setting("ALWAYS_COMPILE") == "1") describe();
}

void Stages::describe() {
  entry_.clear();
  entry_.setField("name", source_.name());
  entry_.setField("key", key_);
  entry_.setField("target", std::string(target_.name));
  entry_.setField("options", toJson(options_));
}

bool Stages::makeTile() {
  if (!tile_) tile_ = entry_.read("tile");
  if (tile_) return false;
  tile_ = print(optimized());
  entry_.write("tile", *tile_);
  return true;
}

const std::string& Stages::tile() {
  if (makeTile()) entry_.commit();
  return *tile_;
}

std::optional<GpuProgram> Stages::cachedProgram() const {
  std::optional<std::string> sched = entry_.read("sched"), ptx = entry_.read("ptx");
  if (!sched || !ptx) return std::nullopt;
  return GpuProgram{std::move(*sched), std::move(*ptx), planFromJson(*entry_.field("plan")),
                    int(entry_.field("max_registers")->integer()), entry_.field("choices")->text()};
}

const GpuProgram& Stages::program() {
  if (!program_) program_ = cachedProgram();
  if (!program_) {
    const trace::Span span("compile", source_.name());
    makeTile();  // so that it is there to read if lowering fails
    program_ = lowerForGpu(optimized(), target_, options_);
    entry_.write("sched", program_->sched);
    entry_.write("ptx", program_->ptx);
    entry_.setField("plan", toJson(program_->plan));
    entry_.setField("max_registers", program_->maxRegisters);
    entry_.setField("choices", program_->choices);
    entry_.setField("assembler", std::string());  // any cubin is of other PTX
    entry_.commit();
  }
  return *program_;
}

std::optional<Assembly> Stages::cachedAssembly(const std::string& assembler) const {
  const Json* recorded = entry_.field("assembler");
  if (assembler.empty() || !recorded || recorded->text() != assembler) return std::nullopt;
  std::optional<std::string> cubin = entry_.read("cubin");
  if (!cubin) return std::nullopt;
  return Assembly{std::move(*cubin), entry_.field("report")->text()};
}

const Assembly& Stages::assembly(const std::string& ptxas) {
  const std::string& ptx = program().ptx;
  if (const auto known = assemblies_.find(ptxas); known != assemblies_.end()) return known->second;
  const std::string assembler = fileIdentity(ptxas);
  std::optional<Assembly> made = cachedAssembly(assembler);
  if (!made) {
    try {
      const trace::Span span("compile", source_.name());
      made = assemble(ptxas, ptx, target_);
    } catch (UserError& error) {
      if (edit_) edit_->blame(error);
      if (!folder().empty()) error.help("the PTX is in " + entry_.pathOf("ptx"));
      throw;
    }
    entry_.write("cubin", made->cubin);
    entry_.setField("assembler", assembler);
    entry_.setField("report", made->report);
    entry_.commit();
  }
  return assemblies_[ptxas] = std::move(*made);
}

void Stages::recordDriverReport(const std::string& report) {
  if (report.empty()) return;
  entry_.setField("driver_report", report);
  entry_.commit();
}

}  // namespace tegula
