#include "runtime/stages.h"

#include "ir/text.h"
#include "runtime/digest.h"
#include "runtime/records.h"
#include "runtime/settings.h"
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

Stages::Stages(Source& source, CompileOptions options, const Target& target, const std::string& cacheFolder)
    : source_(source),
      options_(std::move(options)),
      target_(target),
      key_(digest(format("$0 $1 $2 $3", buildIdentity(), source.digest(), target.name, toJson(options_).print()))),
      entry_(format("$0/$1-$2", cacheFolder, source.name().substr(0, 64), key_.substr(0, 24)), source.name()) {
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

const std::string& Stages::tile() {
  if (!tile_) tile_ = entry_.read("tile");
  if (!tile_) {
    tile_ = print(source_.optimized(options_));
    entry_.write("tile", *tile_);
    entry_.commit();
  }
  return *tile_;
}

std::optional<GpuProgram> Stages::cachedProgram() const {
  std::optional<std::string> sched = entry_.read("sched"), ptx = entry_.read("ptx");
  if (!sched || !ptx) return std::nullopt;
  return GpuProgram{std::move(*sched), std::move(*ptx), planFromJson(*entry_.field("plan"))};
}

const GpuProgram& Stages::program() {
  if (!program_) program_ = cachedProgram();
  if (!program_) {
    tile();  // so that it is there to read if lowering fails
    program_ = lowerForGpu(source_.optimized(options_), target_, options_);
    entry_.write("sched", program_->sched);
    entry_.write("ptx", program_->ptx);
    entry_.setField("plan", toJson(program_->plan));
    entry_.setField("assembler", std::string());  // any cubin is of other PTX
    entry_.commit();
  }
  return *program_;
}

std::optional<Assembly> Stages::cachedAssembly(const std::string& assembler) const {
  if (assembler.empty() || entry_.field("assembler")->text() != assembler) return std::nullopt;
  std::optional<std::string> cubin = entry_.read("cubin");
  if (!cubin) return std::nullopt;
  return Assembly{std::move(*cubin), entry_.field("report")->text()};
}

const Assembly& Stages::assembly(const std::string& ptxas) {
  const std::string& ptx = program().ptx;
  const std::string assembler = fileIdentity(ptxas);
  if (!assembly_) assembly_ = cachedAssembly(assembler);
  if (!assembly_) {
    try {
      assembly_ = assemble(ptxas, ptx, target_);
    } catch (UserError& error) {
      error.help("the PTX is in " + entry_.pathOf("ptx"));
      throw;
    }
    entry_.write("cubin", assembly_->cubin);
    entry_.setField("assembler", assembler);
    entry_.setField("report", assembly_->report);
    entry_.commit();
  }
  return *assembly_;
}

void Stages::recordDriverReport(const std::string& report) {
  if (report.empty()) return;
  entry_.setField("driver_report", report);
  entry_.commit();
}

}  // namespace tegula
