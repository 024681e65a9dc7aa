#include "runtime/stages/edits.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "ir/builder.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "ptx/emit.h"
#include "runtime/cache/cache_folder.h"
#include "runtime/cache/digest.h"
#include "runtime/process/settings.h"
#include "runtime/records/records.h"
#include "runtime/stages/plan_comment.h"
#include "schedule/finish/check.h"
#include "support/files.h"

namespace tegula {
namespace {

constexpr std::string_view kFormat = "// tegula dump 1 ";
constexpr std::string_view kFast = "fast", kAllVariants = "all";

std::string shortDigest(std::string_view text) { return digest(text).substr(0, 16); }

std::string afterFirstLine(const std::string& text) { return text.substr(text.find('\n') + 1); }

bool isAsDumped(const std::string& text) {
  return text.substr(0, text.find('\n')).ends_with(" " + shortDigest(afterFirstLine(text)));
}

SourceLoc lineIn(const std::string& path, int line) { return makeLoc({.file = path, .line = line}); }

void checkParameters(const Function& edited, const Function& declared) {
  const auto fits = [&](const Value* now, const Value* before) {
    return now->type == before->type && declared.divisorOf(before->index()) % edited.divisorOf(now->index()) == 0;
  };
  if (edited.name == declared.name && std::ranges::equal(edited.parameters(), declared.parameters(), fits)) return;
  throw UserError(edited.loc, "an edit cannot change the kernel's name or parameters")
      .help("launches still pass what the Python source declares");
}

std::string dumpFolder() {
  const std::string chosen = setting("DUMP_DIR");
  return chosen.empty() && setting("KERNEL_DUMP") == "1" ? cacheFolder() + "/dump" : chosen;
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
  // The keys of format 1 are digests of IR without composite ops.
  const std::unique_ptr<Function> expanded = clone(function);
  expandComposites(*expanded);
  return std::unique_ptr<Edits>(new Edits(*expanded, options, target));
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
  if (!overrideFolder_.empty() && overrideFolder_ != dumpFolder_) tellIfUnusable();
}

void Edits::tellIfUnusable() const {
  if (fileIdentity(overrideFolder_).empty())
    return tell(format("not using $0: there is no such folder", overrideFolder_));
  if (dumps()) return;
  const std::vector<std::string> names = namesIn(overrideFolder_);
  const auto has = [&](const std::string& prefix) {
    return std::ranges::any_of(names, [&](const std::string& name) { return name.starts_with(prefix); });
  };
  const std::string stem = fileNameOf(name_) + "-";
  if (!has(stem) || has(stem + key_)) return;
  tell(format("not using $0: its files were dumped for other source, arguments or options", overrideFolder_));
}

std::string Edits::pathOf(const std::string& folder, std::string_view variant, std::string_view stage) const {
  constexpr size_t kLongestStem = 242;  // of a file system's 255 bytes, the rest are for the stage and a draft's ending
  const std::string kernel = format("$0-$1", fileNameOf(name_), key_);
  std::string infix = variant == kFast || variant == kAllVariants ? "" : format(".$0", variant);
  if (kernel.size() + infix.size() > kLongestStem) infix = "." + shortDigest(variant);
  return format("$0/$1$2.$3", folder, kernel, infix, stage);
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
std::unique_ptr<Function> Edits::parseChecked(const File& file) const {
  std::unique_ptr<Function> function = parse(file.text, file.path, false);
  verify(*function);
  checkParameters(*function, *declared_);
  return function;
}

std::unique_ptr<Function> Edits::editedTile() {
  const std::optional<File> file = edit(kAllVariants, "tile");
  if (!file) return nullptr;
  requireUnscheduled(*parseChecked(*file));
  hasEditedTile_ = true;
  tell("using the edit " + file->path);
  std::unique_ptr<Function> edited = parse(file->text, file->path);
  expandComposites(*edited);
  return edited;
}

void Edits::emit(const File& sched, GpuProgram& program) const {
  const std::unique_ptr<Function> function = parseChecked(sched);
  checkSchedule(*function, target_, program.plan);
  emitPtx(*function, target_, program.plan, program.maxRegisters);  // for its errors, which point into the file
  program.sched = sched.text;
  program.ptx = emitPtx(*parse(sched.text, sched.path), target_, program.plan, program.maxRegisters);
}

bool Edits::hasEditedProgram(std::string_view variant) const { return edit(variant, "ptx") || edit(variant, "sched"); }

std::optional<EditedProgram> Edits::editedProgram(std::string_view variant) {
  const std::optional<File> sched = edit(variant, "sched"), ptx = edit(variant, "ptx");
  if (!sched && !ptx) {
    if (variant != kFast && hasEditedProgram()) tell(format("its variant $0 is needed, which has no edit", variant));
    return std::nullopt;
  }
  File file = ptx ? *ptx : *sched;
  const std::string wholeDigest = digest(file.text);
  GpuProgram program = takePlanComment(file.text, file.path, *declared_);
  if (ptx) {
    program.ptx = file.text;
  } else {
    emit(file, program);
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
