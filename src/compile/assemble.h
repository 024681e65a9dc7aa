// Assembles PTX with NVIDIA's ptxas.
#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <string>

#include "target/target.h"

namespace tegula {

// Looks under CUDA_HOME and CUDA_PATH, on the PATH, in /usr/local/cuda and then in `folders`. Starts no process.
std::optional<std::string> findPtxas(std::span<const std::string> folders);

struct Assembly {
  std::string cubin;
  std::string report;  // what `ptxas -v` said: registers, spills, and why any wgmma was serialized
};

// Throws a UserError of kind Assembler, with the report, where ptxas fails.
Assembly assemble(const std::string& ptxas, const std::string& ptx, const Target& target);

// While it lives, another thread can stop this thread's `assemble` by setting the flag. That then throws a UserError.
class AssemblerStop {
 public:
  explicit AssemblerStop(const std::atomic<bool>& flag);
  ~AssemblerStop();
  AssemblerStop(const AssemblerStop&) = delete;
  AssemblerStop& operator=(const AssemblerStop&) = delete;
};

struct ResourceUse {
  int registers = 0;   // for each thread
  int localBytes = 0;  // likewise: its stack frame, where spills go
};

ResourceUse resourcesIn(std::string_view report);

}  // namespace tegula
