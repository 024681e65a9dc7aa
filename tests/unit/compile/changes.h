// Shows what a pass has changed, as the lines that differ.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/ir.h"

namespace tegula::testing {

using Lines = std::vector<std::string>;

Lines linesOf(const std::string& text);

// Those that went, marked `-`, and those that came, marked `+`, each run with so many unchanged lines on either side.
std::string changesBetween(const Lines& before, const Lines& after, int context);

// Prints a function as passes change it, so that a line that they leave alone stays the same.
class SteadyPrinter {
 public:
  // The function is as it was parsed from `source`, whose names its values keep.
  SteadyPrinter(const Function& function, const std::string& source);

  Lines print();

  // Numbers the other values, and the layouts, in the order in which an excerpt of those lines mentions them.
  static std::string renumbered(const std::string& excerpt);

 private:
  const Function& function_;
  std::map<size_t, std::string> names_;    // by value id
  std::map<std::string, size_t> layouts_;  // by their text
};

}  // namespace tegula::testing
