#include "layout/algebra.h"

#include <algorithm>

#include "support/bits.h"

namespace tegula {
namespace {

int bitsAfter(const Shape& shape, int axis) {
  int bits = 0;
  for (size_t later = axis + 1; later < shape.size(); ++later) bits += log2Ceil(shape[later]);
  return bits;
}

Bases applyToAll(const IndexMap& map, Bases bases) {
  for (uint32_t& basis : bases) basis = map(basis);
  return bases;
}

}  // namespace

int indexBits(const Shape& shape) { return bitsAfter(shape, -1); }

uint32_t indexAt(const Shape& shape, int axis, int64_t coordinate) {
  return uint32_t(coordinate & lowMask(log2Ceil(shape[axis]))) << bitsAfter(shape, axis);
}

int64_t coordinateOf(const Shape& shape, int axis, uint32_t index) {
  return (index & axisMask(shape, axis)) >> bitsAfter(shape, axis);
}

uint32_t axisMask(const Shape& shape, int axis) { return indexAt(shape, axis, -1); }

Bases bitsOf(uint32_t mask) {
  Bases bits;
  for (; mask != 0; mask &= mask - 1) bits.push_back(mask & -mask);
  return bits;
}

uint32_t maskOf(const Bases& bases) {
  uint32_t mask = 0;
  for (const uint32_t basis : bases) mask |= basis;
  return mask;
}

IndexMap IndexMap::identity(int bits) { return dropping(bits, 0); }

IndexMap IndexMap::dropping(int bits, uint32_t mask) {
  IndexMap map;
  for (int bit = 0; bit < bits; ++bit) map.images.push_back((mask >> bit & 1) != 0 ? 0 : 1u << map.targetBits++);
  return map;
}

IndexMap IndexMap::ofAxes(const Shape& from, const Shape& to, const std::vector<int64_t>& axes) {
  IndexMap map{{}, indexBits(to)};
  for (int axis = int(from.size()) - 1; axis >= 0; --axis) {
    for (int64_t step = 1; step < from[axis]; step *= 2) {
      map.images.push_back(axes[axis] < 0 ? 0 : indexAt(to, int(axes[axis]), step));
    }
  }
  return map;
}

IndexMap IndexMap::then(const IndexMap& next) const { return {applyToAll(next, images), next.targetBits}; }

IndexMap IndexMap::inverse() const {
  IndexMap map{Bases(targetBits), int(images.size())};
  for (size_t bit = 0; bit < images.size(); ++bit) {
    if (images[bit] != 0) map.images[std::countr_zero(images[bit])] = 1u << bit;
  }
  return map;
}

Layout distributed(Bases lanes, Bases warps, int bits) {
  Bases regs = bitsOf(uint32_t(lowMask(bits)) & ~maskOf(lanes) & ~maskOf(warps));
  return {std::move(regs), std::move(lanes), std::move(warps), {}};
}

Layout mapped(const Layout& layout, const IndexMap& map) {
  if (layout.isShared()) return {.offsets = applyToAll(map, layout.offsets)};
  return distributed(applyToAll(map, layout.lanes), applyToAll(map, layout.warps), map.targetBits);
}

int indexBits(const Layout& layout) {
  return std::popcount(maskOf(layout.regs) | maskOf(layout.lanes) | maskOf(layout.warps) | maskOf(layout.offsets));
}

Bases threadBases(const Layout& layout) {
  Bases bases = layout.lanes;
  bases.insert(bases.end(), layout.warps.begin(), layout.warps.end());
  return bases;
}

uint32_t copyMask(const Layout& layout) {
  const Bases bases = threadBases(layout);
  uint32_t mask = 0;
  for (size_t bit = 0; bit < bases.size(); ++bit) mask |= uint32_t(bases[bit] == 0) << bit;
  return mask;
}

int registerOf(const Layout& layout, uint32_t index) {
  int number = 0;
  for (size_t bit = 0; bit < layout.regs.size(); ++bit) number |= int((index & layout.regs[bit]) != 0) << bit;
  return number;
}

int64_t runInRegisters(const Layout& layout, const Shape& shape, int axis) {
  int64_t run = 1;
  while ((indexAt(shape, axis, run) & maskOf(layout.regs)) != 0) run *= 2;
  return run;
}

}  // namespace tegula
