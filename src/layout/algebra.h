// Operations on layouts, and on the bits of an element's index.
#pragma once

#include "layout/layout.h"

namespace tegula {

int indexBits(const Shape& shape);

// The index of the element at `coordinate` along `axis` and 0 elsewhere. Coordinates wrap at the extent, so a
// hardware layout that is larger than its tile holds copies.
uint32_t indexAt(const Shape& shape, int axis, int64_t coordinate);
int64_t coordinateOf(const Shape& shape, int axis, uint32_t index);
uint32_t axisMask(const Shape& shape, int axis);

// The set bits of `mask`, lowest first, and the reverse.
Bases bitsOf(uint32_t mask);
uint32_t maskOf(const Bases& bases);

// Sends each bit of one tile's index to a bit of another's, or to zero.
struct IndexMap {
  Bases images;
  int targetBits = 0;

  static IndexMap identity(int bits);
  // Removes the bits of `mask` and closes the gaps.
  static IndexMap dropping(int bits, uint32_t mask);
  // Axis i of `from` goes to axis axes[i] of `to`, or nowhere for -1.
  static IndexMap ofAxes(const Shape& from, const Shape& to, const std::vector<int64_t>& axes);

  bool operator==(const IndexMap&) const = default;
  uint32_t operator()(uint32_t index) const { return xorOf(images, index); }
  IndexMap then(const IndexMap& next) const;
  IndexMap inverse() const;  // of what it keeps
};

// The layout in registers with these lanes and warps: every other bit goes to registers.
Layout distributed(Bases lanes, Bases warps, int bits);

// The layout in which each thread holds the images of its elements. A thread whose bit is dropped holds a copy.
Layout mapped(const Layout& layout, const IndexMap& map);

int indexBits(const Layout& layout);

// Lanes and then warps: one basis for each bit of the thread's number.
Bases threadBases(const Layout& layout);

// The bits of the thread's number that choose between copies. The thread in which they are all zero is the owner.
uint32_t copyMask(const Layout& layout);

// The register that holds the element `index`, in a thread that has it.
int registerOf(const Layout& layout, uint32_t index);

// How many neighbours along `axis`, from an aligned start, one thread holds.
int64_t runInRegisters(const Layout& layout, const Shape& shape, int axis);

}  // namespace tegula
