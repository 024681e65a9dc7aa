// What an access to global memory can do, and what it costs in a given layout.
#pragma once

#include "analysis/alignment.h"
#include "target/target.h"

namespace tegula {

class GlobalAccess {
 public:
  // `op` Reads or Writes through a tile of pointers.
  GlobalAccess(const Op& op, const Alignment& alignment);

  // The axis along which neighbours lie nearest in memory, and how many of them one instruction can serve.
  int axis() const { return axis_; }
  int width() const { return width_; }
  int widthIn(const Layout& layout) const;

  // Narrows it to what the target's instructions serve.
  void fitTo(const Target& target);

  // What is recorded in an op holds for its copies too, whatever can still be proved of them.
  void recordIn(Op& op) const;

  Layout bestLayout(int numWarps) const;

  // In the units of SharedAccess.
  int64_t cost(const Layout& layout) const;

 private:
  Shape shape_;
  int elementBytes_;
  bool isCopy_, isAtomic_, isStore_;
  int axis_ = 0, width_ = 1;
  int64_t contiguous_ = 1;
  uint32_t sameAddress_ = 0;  // the bits of the index that do not change the address
};

// The pointers, and the mask if there is one.
Values addressOperandsOf(const Op& access);

}  // namespace tegula
