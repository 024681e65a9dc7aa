// Corrects the model by measured times.
#pragma once

#include <span>

#include "model/matmul.h"

namespace tegula::model {

struct Sample {
  Product product;
  Plan plan;
  double seconds = 0;
};

// The samples of a product stand together. A factor that they say nothing about stays 1.
Factors fit(const Machine& machine, std::span<const Sample> samples);

}  // namespace tegula::model
