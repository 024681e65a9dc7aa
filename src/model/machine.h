// How fast a GPU is, as far as the model needs to know.
#pragma once

#include "target/target.h"

namespace tegula::model {

struct Machine {
  // The target's flagship card. For a real one, the driver knows the last three fields.
  explicit Machine(const Target& target);

  const Target* target;
  double hertz;
  double flopsPerClock;  // of one multiprocessor's tensor cores, for 16-bit operands
  int multiprocessors;
  double memoryBytesPerSecond;  // the peak
  double cacheBytes;            // of L2
};

}  // namespace tegula::model
