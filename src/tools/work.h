// How much a launch has to move and to compute, found without its data.
#pragma once

#include <map>
#include <optional>

#include "cpu/cpu.h"

namespace tegula {

struct Work {
  // What the accesses ask for, but at most once for the addresses that they span: caches may serve the rest.
  double bytes = 0;
  // Operations, of which an FMA is two: those of dots by the type of their operands ("tf32" too), and other float
  // arithmetic under "".
  std::map<std::string, double> operations;
};

// Runs a copy of the kernel on the host that has counters in place of its accesses, and so keeps only its indices,
// masks and control flow. A mask that depends on loaded data counts as true.
class WorkCounter {
 public:
  // Takes tile IR. Empty where loaded data decides a branch or a loop that has work in it.
  static std::optional<WorkCounter> of(const Function& tile);

  // Extrapolates from a sample of the programs, if there are many or they take longer than `seconds`.
  Work count(Grid grid, std::span<const uint64_t> arguments, double seconds);

 private:
  friend class Instrumenter;

  struct Counter {
    enum class Kind { Read, Written, Operations } kind;
    std::string name;  // of operations
  };

  Work total(const std::vector<int64_t>& cells, double scale) const;

  std::optional<cpu::Program> program_;
  std::vector<Counter> counters_;
  std::vector<std::optional<uint64_t>> standIns_;  // for the parameters whose values make no difference
  std::map<std::vector<uint64_t>, Work> known_;
};

}  // namespace tegula
