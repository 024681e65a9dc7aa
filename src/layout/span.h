// Gaussian elimination over GF(2).
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "layout/layout.h"

namespace tegula {

// All XORs of the vectors added so far.
class Span {
 public:
  Span() = default;
  explicit Span(const Bases& vectors) {
    for (const uint32_t vector : vectors) add(vector);
  }

  // Returns false, and changes nothing, if the span already contains `vector`.
  bool add(uint32_t vector) {
    Row row = reduce(vector);
    if (row.vector == 0) return false;
    row.recipe ^= 1u << size_++;
    rows_[std::bit_width(row.vector) - 1] = row;
    return true;
  }

  bool contains(uint32_t vector) const { return reduce(vector).vector == 0; }
  int size() const { return size_; }

  // Which of the accepted vectors, one bit each in order, XOR to `vector`. The inverse of `xorOf`.
  uint32_t solve(uint32_t vector) const { return reduce(vector).recipe; }

 private:
  struct Row {
    uint32_t vector = 0, recipe = 0;
  };

  Row reduce(uint32_t vector) const {
    Row rest{vector, 0};
    while (rest.vector != 0) {
      const Row& row = rows_[std::bit_width(rest.vector) - 1];
      if (row.vector == 0) break;
      rest = {rest.vector ^ row.vector, rest.recipe ^ row.recipe};
    }
    return rest;
  }

  std::array<Row, 32> rows_{};  // by leading bit
  int size_ = 0;
};

}  // namespace tegula
