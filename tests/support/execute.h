// Runs tile IR on the cpu executor, over memory that is made up.
#pragma once

#include <map>

#include "ir/ir.h"
#include "launch/plan.h"

namespace tegula::testing {

using Memory = std::vector<std::vector<uint8_t>>;  // by parameter

// Each pointer parameter points into the middle of small whole numbers of its own; the other parameters take
// `numbers` in turn, each times the parameter's divisor.
std::vector<uint64_t> argumentsFor(const Function& function, const std::vector<int64_t>& numbers);
Memory execute(const Function& function, const std::vector<int64_t>& numbers, Grid grid = {2, 1, 1});

// Adds stores to a function, so that a run shows every integer and pointer that it computes.
class Tracer {
 public:
  struct Sample {
    const Value* value;
    std::vector<int64_t> elements;  // row-major, extended by their signedness
  };

  explicit Tracer(Function& function);
  std::vector<Sample> run(const std::vector<int64_t>& numbers, Grid grid = {2, 1, 1}) const;

 private:
  void record(Value* value);

  Function& function_;
  Value* log_;  // its length, then each sample's id and elements
  std::map<int64_t, const Value*> values_;
};

}  // namespace tegula::testing
