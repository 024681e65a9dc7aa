// The hardware's layouts. Dots have shapes [batch?, M, K] by [batch?, K, N] to [batch?, M, N].
#pragma once

#include <optional>

#include "layout/algebra.h"

namespace tegula {

// Each thread holds `width` neighbours along `axis`, and neighbouring lanes hold neighbouring runs.
Layout coalesced(const Shape& shape, int axis, int width, int numWarps);

enum class DotUnit { Fma, Mma, WarpgroupMma };
enum class DotSide { A, B };

// With `wholeRows`, warps part along M for as long as they can, so that a result can be the next dot's A as it is.
Layout accumulatorLayout(DotUnit unit, const Shape& shape, int numWarps, bool wholeRows);

// Sends the accumulator's index to that of the operand's first element along K.
IndexMap accumulatorToOperand(DotSide side, const Shape& accumulator, const Shape& operand);

inline int depthAxis(DotSide side, const Shape& operand) { return int(operand.size()) - (side == DotSide::A ? 1 : 2); }

// What each thread needs of an operand to compute its part of the accumulator.
Layout operandLayout(DotUnit unit, DotSide side, const Layout& accumulator, const Shape& accumulatorShape,
                     const Shape& shape, int elementBytes);

// Shared memory as wgmma and TMA want it: slabs of up to 128 bytes along `axis`, in each of which the 16-byte chunks
// of a row are permuted by the row's number. Eight rows of one chunk then lie in different banks.
Layout swizzled(const Shape& shape, int axis, int elementBytes);

// What `swizzled` was given, and the width that it chose.
struct Slabs {
  int axis, bytes;
};
Slabs slabsOf(const Layout& layout, const Shape& shape, int elementBytes);

Layout rowMajor(const Shape& shape);

// What one TMA copy moves of a tile that is contiguous along `axis`: part of a slab, or of a single unswizzled row.
Shape tensorBox(const Shape& shape, int axis, int elementBytes);

// The box in which each warp can send its part of a matrix or a row by itself, if the layout has one.
inline constexpr int64_t kWarpBoxBytes = 2048;
std::optional<Shape> warpBox(const Layout& layout, const Shape& shape, int axis, int elementBytes);

// A layout that has such a box, for a tile whose rows have at least 16 bytes, and number 1 or at least 8.
Layout boxedLayout(const Shape& shape, int axis, int elementBytes, int numWarps);

}  // namespace tegula
