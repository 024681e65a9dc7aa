// A load or a store of a tile as a strided block, with bounds along its axes.
#pragma once

#include "analysis/tile_forms.h"

namespace tegula {

// Element (i0, i1, ...) lies `offset` + i0 * stride0 + i1 * stride1 + ... bytes after `base`.
struct TileAccess {
  // An element is accessed if its position along each axis is at least all `firsts` and below all `limits`.
  struct Axis {
    Polynomial stride;
    Polynomials firsts, limits;
  };

  Value* base = nullptr;  // as a Form's
  Polynomial offset;
  std::vector<Axis> axes;  // those of extent 1 are empty
  Values conditions;       // masks of one element; unless all are true, nothing is accessed
  Polynomials provisos;    // all this holds only if these, and the forms' fits, do: each must always be negative
  std::vector<Reliance> ofAddress, ofMask;
};

// Elements of a load that nothing observes may be left out. Throws an Obstacle.
TileAccess describeAccess(const Op& access, Forms& forms);

// The same, as if the access had no mask.
TileAccess describeAddresses(const Op& access, Forms& forms);

}  // namespace tegula
