// A kernel's way from tile IR to a cubin. Each stage is made when it is first asked for, unless the cache has it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "compile/assemble.h"
#include "compile/compile.h"
#include "runtime/cache/cache.h"
#include "runtime/stages/edits.h"

namespace tegula {

// The IR that a kernel's variants share.
class Source {
 public:
  // Optimizes the function in place, later.
  explicit Source(std::shared_ptr<Function> function);

  const std::string& name() const { return name_; }
  const std::string& digest() const { return digest_; }   // of the function as it came
  const Function& asBuilt() const { return *function_; }  // until it is optimized
  const Function& optimized(const CompileOptions& options);

  // Takes the user's own optimized IR instead.
  void replace(std::shared_ptr<Function> edited);
  bool isEdited() const { return isEdited_; }

 private:
  std::shared_ptr<Function> function_;
  std::string name_, digest_;
  bool optimized_ = false, isEdited_ = false;
  std::exception_ptr failure_;  // a pass that throws leaves the function in pieces
};

// Not safe to share between threads, but what it returns never changes.
class Stages {
 public:
  // What comes of an edit, here or in the source, is never cached.
  Stages(Source& source, CompileOptions options, const Target& target, std::optional<EditedProgram> edit);

  const std::string& name() const { return source_.name(); }
  const std::string& key() const { return key_; }
  const std::string& folder() const { return entry_.folder(); }  // empty for an edit
  const Target& target() const { return target_; }
  const std::optional<EditedProgram>& edit() const { return edit_; }

  const Function& optimized() { return source_.optimized(options_); }
  const std::string& tile();
  const GpuProgram& program();
  const Assembly& assembly(const std::string& ptxas);

  // Keeps what the driver said as it assembled the PTX itself.
  void recordDriverReport(const std::string& report);

 private:
  void describe();
  bool makeTile();  // returns whether the entry has changed, and leaves committing it to the caller
  std::optional<GpuProgram> cachedProgram() const;
  std::optional<Assembly> cachedAssembly(const std::string& assembler) const;

  Source& source_;
  CompileOptions options_;
  const Target& target_;
  std::optional<EditedProgram> edit_;
  std::string key_;
  CacheEntry entry_;
  std::optional<std::string> tile_;
  std::optional<GpuProgram> program_;
  std::map<std::string, Assembly> assemblies_;  // by ptxas
};

}  // namespace tegula
