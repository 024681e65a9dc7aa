// Predicts how long the kernels of tegula.ops take for a product, and so chooses among them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/machine.h"

namespace tegula::model {

inline constexpr int kCacheLineBytes = 128;

struct Operand {
  bool isAlongK = true;             // which axis is contiguous
  int alignment = kCacheLineBytes;  // of each row or column along that axis; from 16 bytes to a cache line

  bool operator==(const Operand&) const = default;
};

// Only `k` may be 0.
struct Product {
  int64_t batch = 1, m = 0, n = 0, k = 0;
  int operandBytes = 2, resultBytes = 2;
  bool isExact = false;  // float32 without the tensor cores
  Operand a, b;

  bool operator==(const Product&) const = default;
};

// The first `wholeTiles` tiles take one program each. Any others take `parts` programs, of `steps` steps along K.
struct Plan {
  int rows = 0, columns = 0, depth = 0, warps = 0, stages = 0;
  int blocks = 1;  // that share a multiprocessor
  int64_t wholeTiles = 0, splitTiles = 0, parts = 0, steps = 0;
  bool transposes = false;  // computes the result's transpose, from the second operand's and the first's
};

// The model's constants are named, and a fit scales each. All factors are 1 in the analytical model.
using Factors = std::vector<double>;
const std::vector<std::string>& factorNames();

// Changes with the formula, since a fit belongs to one.
inline constexpr int kModelVersion = 2;

class MatmulModel {
 public:
  explicit MatmulModel(const Machine& machine, Factors factors = Factors(factorNames().size(), 1.0));

  std::vector<Plan> plans(const Product& product) const;  // never empty; a tile's splits follow its unsplit plan
  double seconds(const Product& product, const Plan& plan) const;
  Plan best(const Product& product) const;

  const Machine& machine() const { return machine_; }
  const Factors& factors() const { return factors_; }

 private:
  Machine machine_;
  Factors factors_;
};

}  // namespace tegula::model
