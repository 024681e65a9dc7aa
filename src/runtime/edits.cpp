#include "runtime/edits.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "ir/text.h"
#include "ir/verify.h"
#include "ptx/emit.h"
#include "runtime/cache_folder.h"
#include "runtime/digest.h"
#include "runtime/records.h"
#include "runtime/settings.h"
#include "support/files.h"

namespace tegula {
namespace {

constexpr std::string_view kFormat = "// tegula dump 1 ";
constexpr std::string_view kPlanMark = "\n// plan ";
constexpr std::string_view kFast = "fast", kAllVariants = "all";

std::string shortDigest(std::string_view text) { return digest(text).substr(0, 16); }

std::string afterFirstLine(const std::string& text) { return text.substr(text.find('\n') + 1); }

bool isAsDumped(const std::string& text) {
  return text.substr(0, text.find('\n')).ends_with(" " + shortDigest(afterFirstLine(text)));
}

SourceLoc lineIn(const std::string& path, int line) { return makeLoc({.file = path, .line = line}); }

std::string replaceAll(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

std::string planComment(const GpuProgram& program) {
  std::string json = toJson(program.plan).set("max_registers", program.maxRegisters).print();
  json.pop_back();
  return format("$0$1\n", kPlanMark, replaceAll(json, "\n", "\n// "));
}

void checkParameters(const Function& edited, const Function& declared) {
  const auto fits = [&](const Value* now, const Value* before) {
    return now->type == before->type && declared.divisorOf(before->index()) % edited.divisorOf(now->index()) == 0;
  };
  if (edited.name == declared.name && std::ranges::equal(edited.parameters(), declared.parameters(), fits)) return;
  throw UserError(edited.loc, "an edit cannot change the kernel's name or parameters")
      .help("launches still pass what the Python source declares");
}

void checkStage(const Function& function, bool isScheduled) {
  for (const Op* op : function.walk()) {
    const bool hasLayout = std::ranges::any_of(op->results(), [](const Value* x) { return x->type.layout != nullptr; });
    const bool hasTile = std::ranges::any_of(op->results(), [](const Value* x) { return x->type.isTile(); });
    if (isScheduled && hasTile && !hasLayout) throw UserError(op->loc, "in scheduled IR, a tile needs a layout");
    if (!isScheduled && (hasLayout || op->hasAll(Scheduled))) throw UserError(op->loc, "this belongs in scheduled IR");
  }
}

std::string dumpFolder() {
  const std::string chosen = setting("DUMP_DIR");
  return chosen.empty() && setting("KERNEL_DUMP") == "1" ? cacheFolder() + "/dump" : chosen;
}

// The emitter trusts a schedule further than the verifier checks it, so an edited one is first tried in a child
// process.
bool endsCleanly(const std::function<void()>& work) {
  constexpr unsigned kPatienceSeconds = 60;
  const pid_t child = fork();
  if (child == 0) {
    for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGABRT, SIGALRM}) std::signal(signal, SIG_DFL);
    const rlimit noCore{};
    setrlimit(RLIMIT_CORE, &noCore);
    close(STDERR_FILENO);
    alarm(kPatienceSeconds);
    try {
      work();
    } catch (const UserError&) {
      _exit(0);
    } catch (...) {
      _exit(1);
    }
    _exit(0);
  }
  int status = 0;
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

// Of a dump, whose first line is its own.
int firstChangedLine(const std::string& dump, const std::string& original) {
  const std::string text = afterFirstLine(dump);
  return int(std::count(text.begin(), std::ranges::mismatch(text, original).in1, '\n')) + 2;
}

}  // namespace

void EditedProgram::blame(const UserError& refusal) const {
  if (refusal.kind() != ErrorKind::Assembler || (refusal.loc() && refusal.loc()->file == file)) throw;
  constexpr std::string_view kLine = " line ";  // ptxas, the driver and the simulator all say so
  const size_t at = refusal.message().find(kLine);
  const bool hasLine = program.sched.empty() && at != std::string::npos;
  const int line = hasLine ? int(std::strtol(&refusal.message()[at + kLine.size()], nullptr, 10)) : 1;
  throw UserError(ErrorKind::Assembler, lineIn(file, std::max(line, 1)), refusal.message());
}

std::unique_ptr<Edits> Edits::of(const Function& function, const CompileOptions& options, const Target& target) {
  if (dumpFolder().empty() && setting("OVERRIDE_DIR").empty()) return nullptr;
  return std::unique_ptr<Edits>(new Edits(function, options, target));
}

// The key leaves out places, so that an edit survives the kernel's moving within its file.
Edits::Edits(const Function& function, const CompileOptions& options, const Target& target)
    : dumpFolder_(dumpFolder()),
      overrideFolder_(setting("OVERRIDE_DIR")),
      name_(function.name),
      key_(shortDigest(
          format("$0 $1 $2", print(function, false), target.name, toJson(options).set("verify_each_pass", 0).print()))),
      target_(target),
      declared_(std::make_unique<Function>(function.name)) {
  for (const Value* parameter : function.parameters()) {
    declared_->addParameter(parameter->name, parameter->type, function.divisorOf(parameter->index()));
  }
  if (!overrideFolder_.empty() && !dumps()) tellIfAllAreForOthers();
}

void Edits::tellIfAllAreForOthers() const {
  const std::vector<std::string> names = namesIn(overrideFolder_);
  const auto has = [&](const std::string& prefix) {
    return std::ranges::any_of(names, [&](const std::string& name) { return name.starts_with(prefix); });
  };
  const std::string stem = fileNameOf(name_) + "-";
  if (!has(stem) || has(stem + key_)) return;
  tell(format("not using $0: its files were dumped for other source, arguments or options", overrideFolder_));
}

std::string Edits::pathOf(const std::string& folder, std::string_view variant, std::string_view stage) const {
  const std::string infix = variant == kFast || variant == kAllVariants ? "" : format(".$0", variant);
  return format("$0/$1-$2$3.$4", folder, fileNameOf(name_), key_, infix, stage);
}

std::string Edits::heading(std::string_view variant) const {
  return format("$0kernel $1 variant $2 digest ", kFormat, key_, variant);
}

std::optional<Edits::File> Edits::edit(std::string_view variant, std::string_view stage) const {
  if (overrideFolder_.empty()) return std::nullopt;
  const std::string path = pathOf(overrideFolder_, variant, stage);
  std::optional<std::string> text = readFile(path);
  if (!text && errno == ENOENT) return std::nullopt;
  if (!text) throw UserError(nullptr, "cannot read $1: $0", std::strerror(errno), path);
  if (!text->starts_with(heading(variant))) {
    const bool isOfThisFormat = text->starts_with(kFormat);
    throw UserError(lineIn(path, 1), isOfThisFormat ? "this was dumped for another kernel or variant"
                                                    : "this is no dump of a format that this Tegula reads")
        .help("dump the kernel again with TEGULA_DUMP_DIR, and keep the file's name and first line");
  }
  if (isAsDumped(*text)) return std::nullopt;
  return File{path, std::move(*text)};
}

void Edits::tell(const std::string& message) const {
  std::fprintf(stderr, "tegula: %s: %s\n", name_.c_str(), message.c_str());
}

// Each op has its own line for a place, so that errors point into the file.
std::unique_ptr<Function> Edits::parseChecked(const File& file, bool isScheduled) const {
  std::unique_ptr<Function> function = parse(file.text, file.path, false);
  verify(*function);
  checkStage(*function, isScheduled);
  checkParameters(*function, *declared_);
  return function;
}

std::unique_ptr<Function> Edits::editedTile() {
  const std::optional<File> file = edit(kAllVariants, "tile");
  if (!file) return nullptr;
  parseChecked(*file, false);
  hasEditedTile_ = true;
  tell("using the edit " + file->path);
  return parse(file->text, file->path);
}

GpuProgram Edits::takePlan(File& file) const {
  const size_t at = std::min(file.text.rfind(kPlanMark), file.text.size());
  const std::string comment = file.text.substr(std::min(at + kPlanMark.size(), file.text.size()));
  file.text.resize(at);
  const SourceLoc loc = lineIn(file.path, int(std::ranges::count(file.text, '\n')) + 2);
  try {
    const Json json = Json::parse(replaceAll(comment, "\n//", "\n"));
    GpuProgram program{.plan = planFromJson(json), .maxRegisters = int(json.at("max_registers").integer())};
    const auto fits = [](const Parameter& a, const Value* b) { return a.bytes == b->type.elementBytes(); };
    if (std::ranges::equal(program.plan.parameters, declared_->parameters(), fits)) return program;
    throw UserError(loc, "an edit cannot change the kernel's parameters");
  } catch (const BadJson&) {
    throw UserError(loc, "the launch plan is missing or damaged").help("keep the comment that ends the dump");
  }
}

void Edits::emit(const File& sched, GpuProgram& program, const Unedited& unedited) const {
  const std::unique_ptr<Function> function = parseChecked(sched, true);
  for (const Op* op : function->walk()) {
    const bool lacksMap = op->hasAttr("map") && size_t(op->intAttr("map")) >= program.plan.maps.size();
    if (lacksMap) throw UserError(op->loc, "the launch plan has no map $0", op->intAttr("map"));
  }
  const auto tryIt = [&] { emitPtx(*function, target_, program.plan, program.maxRegisters); };
  if (!endsCleanly(tryIt)) {
    throw UserError(lineIn(sched.path, firstChangedLine(sched.text, unedited())),
                    "this schedule cannot become PTX; its first change is here");
  }
  tryIt();  // for its errors, which point into the file
  program.sched = sched.text;
  program.ptx = emitPtx(*parse(sched.text, sched.path), target_, program.plan, program.maxRegisters);
}

bool Edits::hasEditedProgram() const { return edit(kFast, "ptx") || edit(kFast, "sched"); }

std::optional<EditedProgram> Edits::editedProgram(std::string_view variant, const Unedited& unedited) {
  const std::optional<File> sched = edit(variant, "sched"), ptx = edit(variant, "ptx");
  if (!sched && !ptx) {
    if (variant != kFast && hasEditedProgram()) tell(format("its variant $0 is needed, which has no edit", variant));
    return std::nullopt;
  }
  File file = ptx ? *ptx : *sched;
  const std::string wholeDigest = digest(file.text);
  GpuProgram program = takePlan(file);
  if (ptx) {
    program.ptx = file.text;
  } else {
    emit(file, program, unedited);
  }
  const bool hidesOthers = hasEditedTile_ || (sched && ptx);
  tell(format("using the edit $0$1", file.path, hidesOthers ? ", which hides those of earlier stages" : ""));
  return EditedProgram{std::move(program), file.path, wholeDigest};
}

void Edits::dump(std::string_view variant, std::string_view stage, const std::string& text) const {
  const std::string path = pathOf(dumpFolder_, variant, stage);
  if (const std::optional<std::string> present = readFile(path); present && !isAsDumped(*present)) return;
  if (makeFolder(dumpFolder_) && writeFile(path, format("$0$1\n$2", heading(variant), shortDigest(text), text))) return;
  tell(format("cannot write $1: $0", std::strerror(errno), path));
}

void Edits::dumpTile(const std::string& tile) const {
  if (!hasEditedTile_) dump(kAllVariants, "tile", tile);
}

void Edits::dumpProgram(std::string_view variant, const GpuProgram& program) const {
  if (edit(variant, "ptx")) return;
  const std::string plan = planComment(program);
  if (!edit(variant, "sched")) dump(variant, "sched", program.sched + plan);
  dump(variant, "ptx", program.ptx + plan);
}

}  // namespace tegula
