// Tells the loops whose iterations may update the same element, each on another thread.
#pragma once

#include "ir/ir.h"

namespace tegula {

// Whether the loop reads and writes through one tile of pointers, which may move by a part of a tile in an iteration.
// A tile that moves by whole tiles along one of its axes is taken to meet none of its earlier places in part.
bool slidesInPlace(const Op& loop);

}  // namespace tegula
