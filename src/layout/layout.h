// The one layout type: a linear map over GF(2) from the bits of a place to the bits of an element's index.
//
// An element's index is its row-major position in the tile, so the low bits are the column and the high bits the
// row, and a reshape changes no layout. Each bit of a place has a basis: the index that the place with only that bit
// set holds. Any other place holds the XOR of the bases of its set bits. For a 16x8 tile,
//
//   regs [1, 64]  lanes [2, 4, 8, 16, 32]  warps [0]
//
// gives a thread two neighbouring columns (1) in two rows 8 apart (64); four lanes share a row; and both warps hold
// the same elements (0). This is the accumulator of mma.m16n8. Register 3 of lane 5 holds 1^64^2^8: row 9, column 3.
//
// In registers, each basis is a distinct single bit or (for lanes and warps) zero, and `regs` is ascending. In shared
// memory only `offsets` is used, the map is a bijection, and a basis with several bits is a swizzle.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tegula {

using Shape = std::vector<int64_t>;
using Bases = std::vector<uint32_t>;

struct Layout {
  Bases regs, lanes, warps;
  Bases offsets;  // in elements

  bool operator==(const Layout&) const = default;

  bool isShared() const { return lanes.empty(); }
  int registerCount() const { return 1 << regs.size(); }
};

// "{regs [1, 64] lanes [2, 4, 8, 16, 32] warps [0]}" or "{offsets [1, 2, 5]}".
std::string toText(const Layout& layout);

// Whether `layout` obeys the rules above and holds each of 2^indexBits elements.
bool isValid(const Layout& layout, int indexBits);

// The XOR of the bases that the set bits of `place` choose.
uint32_t xorOf(const Bases& bases, uint32_t place);

}  // namespace tegula
