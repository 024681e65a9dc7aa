// Runs tile IR on host threads. This executor defines what a kernel means.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "ir/ir.h"
#include "launch/plan.h"

namespace tegula::cpu {

// Whether the function holds what only `sim` can run on the host: inline PTX, or maths that the host lacks.
bool needsSimulator(const Function& function);

struct Options {
  int threads = 0;                              // at most this many; 0 means one for each core
  std::function<void()> poll;                   // called many times a second, on the caller's thread; throws to stop
  std::function<void(std::string_view)> print;  // takes the kernel's output, on the caller's thread; else stdout does
};

struct Plan;

// A function made ready to run. It is immutable, cheap to copy, and may run on several threads at once.
class Program {
 public:
  // Keeps no reference to the function.
  explicit Program(const Function& function);

  // Takes one word for each of the function's parameters, of which the low bits count. `memory` lists the storage
  // behind the pointer arguments, in any order; a pointer that is in none of it may touch any memory that is mapped.
  // A fault in the kernel is a UserError of kind Execution.
  void run(Grid grid, std::span<const uint64_t> arguments, std::span<const HostStorage> memory,
           const Options& options = {}) const;

 private:
  std::shared_ptr<const Plan> plan_;
};

}  // namespace tegula::cpu
