// The operands of the ops that are Composite, by what they mean.
#pragma once

#include "ir/ir.h"

namespace tegula {

inline constexpr int kMaxDescriptorRank = 5;

// An array in global memory, and the shape of the blocks in which it is accessed. All values are scalars.
struct BlockedArray {
  Value* base;
  Values extents, strides;
  Shape block;
};

// Of a descriptor_load, a descriptor_store or a descriptor_atomic.
struct DescriptorAccess {
  explicit DescriptorAccess(const Op& op);

  BlockedArray array;
  Values offsets;
};

// Whether a descriptor has this kind of atomic for such elements.
bool hasDescriptorAtomic(std::string_view kind, DType dtype);

// One side of a dot_scaled.
struct ScaledSide {
  Value* tile;
  Value* scales;  // or null
  std::string format;
  bool isPackedAlongK;
  bool isLeft;

  // The type that holds the format, if there is such a format.
  std::optional<DType> storedType() const;
  bool holdsItsFormat() const;
  bool hasByteScales() const;  // as f8e4, i8 or u8

  // The tile must have rank 2 or more.
  bool isPackedAlongLastAxis() const { return isPackedAlongK == isLeft; }
  Shape decodedShape() const;
  int64_t depth() const;                                  // K
  std::optional<Shape> scalesShape(int64_t group) const;  // nothing if the group does not divide K
};

struct ScaledDot {
  static ScaledDot of(const Op& op);

  // In which the sides are scaled and multiplied.
  DType computeType() const { return a.format == "fp16" || b.format == "fp16" ? DType::F16 : DType::BF16; }

  ScaledSide a, b;
  Value* acc;  // or null
  bool isFastMath;
};

}  // namespace tegula
