#include "layout/hardware.h"

#include <algorithm>

#include "support/bits.h"

namespace tegula {
namespace {

constexpr int kLaneBits = 5;
constexpr int kChunkBytes = 16;
constexpr int kSlabBytes = 128;
constexpr int64_t kLongestBox = 256;
constexpr int64_t kSwizzleRows = 8;

void append(Bases& bases, const Bases& more) { bases.insert(bases.end(), more.begin(), more.end()); }

// `count` bases from `first` on; zeros once they run out.
Bases take(const Bases& bases, size_t first, int count) {
  Bases taken(count);
  for (int i = 0; i < count && first + i < bases.size(); ++i) taken[i] = bases[first + i];
  return taken;
}

Bases bitsOutside(const Shape& shape, int axis) { return bitsOf(lowMask(indexBits(shape)) & ~axisMask(shape, axis)); }

// In every fragment, four lanes share a line of the matrix, and eight such groups take a line each.
Bases fragmentLanes(const Shape& shape, int quadAxis, int elementsPerLane, int groupAxis) {
  return {indexAt(shape, quadAxis, elementsPerLane), indexAt(shape, quadAxis, int64_t(2) * elementsPerLane),
          indexAt(shape, groupAxis, 1), indexAt(shape, groupAxis, 2), indexAt(shape, groupAxis, 4)};
}

// Halves the part that one warp computes until all have one: over the batch, else where it stays squarest.
Bases divideAmongWarps(const Shape& shape, int64_t leastRows, int64_t leastColumns, int warpBits, bool wholeRows) {
  const int m = int(shape.size()) - 2, n = m + 1;
  Shape part = shape;
  Bases warps;
  while (int(warps.size()) < warpBits) {
    const bool rowsLeft = part[m] > leastRows, columnsLeft = part[n] > leastColumns;
    int axis = rowsLeft && (wholeRows || !columnsLeft || part[m] >= part[n]) ? m : n;
    if (m > 0 && part[0] > 1) axis = 0;
    warps.push_back(axis == n && !columnsLeft ? 0 : indexAt(shape, axis, part[axis] /= 2));
  }
  std::ranges::reverse(warps);
  return warps;
}

Layout fmaAccumulator(const Shape& shape, int numWarps) {
  const int m = int(shape.size()) - 2, n = m + 1;
  const int spareBits = indexBits(shape) - kLaneBits - log2Ceil(numWarps);
  const int64_t run = std::min<int64_t>(shape[n], 1 << std::clamp((spareBits + 1) / 2, 0, 2));
  // Eight lanes across and four down read few distinct words of each operand.
  Bases preferred = bitsOf(indexAt(shape, n, 7 * run));
  append(preferred, bitsOf(axisMask(shape, m)));
  append(preferred, bitsOf(lowMask(indexBits(shape)) & ~maskOf(preferred) & ~indexAt(shape, n, run - 1)));
  return distributed(take(preferred, 0, kLaneBits), take(preferred, kLaneBits, log2Ceil(numWarps)), indexBits(shape));
}

}  // namespace

Layout coalesced(const Shape& shape, int axis, int width, int numWarps) {
  Bases order = bitsOf(axisMask(shape, axis));
  const size_t inRegisters = std::min<size_t>(log2Ceil(width), order.size());
  append(order, bitsOutside(shape, axis));
  return distributed(take(order, inRegisters, kLaneBits), take(order, inRegisters + kLaneBits, log2Ceil(numWarps)),
                     indexBits(shape));
}

Layout accumulatorLayout(DotUnit unit, const Shape& shape, int numWarps, bool wholeRows) {
  if (unit == DotUnit::Fma) return fmaAccumulator(shape, numWarps);
  const int m = int(shape.size()) - 2, n = m + 1;
  Bases warps;
  if (unit == DotUnit::WarpgroupMma) {
    warps = {indexAt(shape, m, 16), indexAt(shape, m, 32)};
    append(warps, divideAmongWarps(shape, 64, 8, log2Ceil(numWarps) - 2, true));
  } else {
    warps = divideAmongWarps(shape, 16, 8, log2Ceil(numWarps), wholeRows);
  }
  return distributed(fragmentLanes(shape, n, 2, m), warps, indexBits(shape));
}

IndexMap accumulatorToOperand(DotSide side, const Shape& accumulator, const Shape& operand) {
  std::vector<int64_t> axes;
  for (int axis = 0; axis < int(operand.size()); ++axis) axes.push_back(axis == depthAxis(side, operand) ? -1 : axis);
  return IndexMap::ofAxes(accumulator, operand, axes);
}

Layout operandLayout(DotUnit unit, DotSide side, const Layout& accumulator, const Shape& accumulatorShape,
                     const Shape& shape, int elementBytes) {
  Layout needed = mapped(accumulator, accumulatorToOperand(side, accumulatorShape, shape));
  if (unit == DotUnit::Fma) return needed;
  const int k = depthAxis(side, shape), across = side == DotSide::A ? k - 1 : k + 1;
  return distributed(fragmentLanes(shape, k, 4 / elementBytes, across), needed.warps, indexBits(shape));
}

Layout swizzled(const Shape& shape, int axis, int elementBytes) {
  const uint32_t inSlab = indexAt(shape, axis, kSlabBytes / elementBytes - 1);
  Bases offsets = bitsOf(inSlab);
  const size_t slabBits = offsets.size();
  append(offsets, bitsOutside(shape, axis));
  append(offsets, bitsOf(axisMask(shape, axis) & ~inSlab));

  const size_t firstChunkBit = log2Ceil(kChunkBytes / elementBytes);
  for (size_t bit = firstChunkBit; bit < slabBits && bit + 3 < offsets.size(); ++bit) offsets[bit + 3] ^= offsets[bit];
  return {.offsets = offsets};
}

Slabs slabsOf(const Layout& layout, const Shape& shape, int elementBytes) {
  int axis = 0;
  while ((axisMask(shape, axis) & layout.offsets[0]) == 0) ++axis;
  return {axis, int(std::min<int64_t>(shape[axis] * elementBytes, kSlabBytes))};
}

Shape tensorBox(const Shape& shape, int axis, int elementBytes) {
  Shape box = shape;
  for (int64_t& extent : box) extent = std::min(extent, kLongestBox);
  if (axisMask(shape, axis) != lowMask(indexBits(shape)))
    box[axis] = std::min<int64_t>(box[axis], kSlabBytes / elementBytes);
  return box;
}

std::optional<Shape> warpBox(const Layout& layout, const Shape& shape, int axis, int elementBytes) {
  Layout ofWarp{.regs = layout.regs};
  append(ofWarp.regs, layout.lanes);
  Shape box = tensorBox(shape, axis, elementBytes);
  box[axis] = std::min(box[axis], runInRegisters(ofWarp, shape, axis));
  const int64_t rowBytes = box[axis] * elementBytes;
  uint32_t inBox = indexAt(shape, axis, box[axis] - 1);
  for (int other = 0; other < int(shape.size()); ++other) {
    if (other == axis || shape[other] == 1) continue;
    box[other] = std::min(runInRegisters(ofWarp, shape, other), kWarpBoxBytes / rowBytes);
    if (box[other] < kSwizzleRows) return std::nullopt;
    inBox |= indexAt(shape, other, box[other] - 1);
  }
  return (maskOf(layout.lanes) & ~inBox) == 0 && rowBytes >= kChunkBytes ? std::optional(box) : std::nullopt;
}

Layout boxedLayout(const Shape& shape, int axis, int elementBytes, int numWarps) {
  Shape matrix = shape;
  std::erase(matrix, 1);
  if (matrix.size() == 2) {
    const Layout fragments = accumulatorLayout(DotUnit::Mma, matrix, numWarps, true);
    if (warpBox(fragments, shape, axis, elementBytes)) return fragments;
  }
  // The lanes take the last bits of the smallest box that is worth a copy, and the warps the next.
  Bases order = bitsOf(indexAt(shape, axis, tensorBox(shape, axis, elementBytes)[axis] - 1));
  if (matrix.size() == 2) append(order, take(bitsOutside(shape, axis), 0, log2Ceil(kSwizzleRows)));
  const size_t inRegisters = std::clamp(int(order.size()) - kLaneBits, 0, log2Ceil(kChunkBytes / elementBytes));
  const Bases rest = bitsOf(lowMask(indexBits(shape)) & ~maskOf(order));
  return distributed(take(order, inRegisters, kLaneBits), take(rest, 0, log2Ceil(numWarps)), indexBits(shape));
}

Layout rowMajor(const Shape& shape) { return {.offsets = IndexMap::identity(indexBits(shape)).images}; }

}  // namespace tegula
