// Decides which tensor map and which coordinates serve a tile access.
#pragma once

#include "analysis/tile_access.h"
#include "schedule/guards/polynomial_terms.h"

namespace tegula {

struct Window {
  // The coordinate is `origin`, with these done to it in turn.
  struct Dimension {
    int axis = -1;  // of the tile
    Polynomial origin;
    bool isClamped = false;  // brought into i32, without coming into the map's extent
    int shift = 0;           // to the right
    int keptBits = 0;        // the low ones; 0 keeps all
  };

  // What the kernel builds its map from.
  struct Built {
    struct Dimension {
      Polynomial stride;    // in bytes
      Polynomials extents;  // the least counts
      bool mayStartBelow;   // 0, where the mask leaves out what the map does
    };

    Value* base;        // a pointer with one element
    Polynomial offset;  // in bytes, from there to where all coordinates are 0
    std::vector<Dimension> dimensions;
    Op* loop = nullptr;  // the outermost in which the map stays the same
    bool maySplitChunk;  // a row that it writes may end within 16 bytes
  };

  TensorMapPlan map;  // of a map that is built, only what its elements are
  std::optional<Built> built;
  std::vector<Dimension> dimensions;

  // Nothing is accessed unless all of these masks are true and none of these polynomials is negative.
  Values conditions;
  Polynomials signs;

  // What no launch can guard, the kernel checks: that each `value` fits so many signed `bits`.
  struct Check {
    Polynomial value;
    bool isOfAccessed;  // holds for the elements that `axes` let through; otherwise for all
    int bits = 32;

    bool operator==(const Check&) const = default;
  };
  std::vector<Check> checks;
  std::vector<TileAccess::Axis> axes;
};

enum class MapMaker { Launch, Kernel };

// Adds the terms and guards that the window needs. Throws an Obstacle. For the kernel, the forms must take any base.
Window shapeWindow(const Op& access, MapMaker maker, Forms& forms, PolynomialTerms& terms);

}  // namespace tegula
