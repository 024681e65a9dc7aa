// Which block runs which program, and which blocks share their loads.
#pragma once

#include <optional>

#include "ir/ir.h"

namespace tegula {

// A number that the launch knows: `value`, or else `constant`.
struct Size {
  Value* value = nullptr;
  int64_t constant = 0;

  bool operator==(const Size&) const = default;
};

// `program_id(axis) // divisor % modulus`, where either may be missing.
struct Coordinate {
  int axis = 0;
  std::optional<Size> divisor, modulus;

  bool operator==(const Coordinate&) const = default;
};

// How the work of a program changes along a coordinate.
struct Slope {
  Coordinate along;
  bool rises = true;
  bool levelsOff = false;  // as the work of a sliding window does
};

enum class GridOrder { AsLaunched, LongestFirst, Persistent };

struct GridPlan {
  GridOrder order = GridOrder::AsLaunched;
  int axes = 3;                // a guard holds the grid to 1 along the later ones, which saves divisions
  std::optional<Slope> slope;  // by which the programs are sorted or dealt
  Values relayedIds;           // that the producer works out for both roles; `order-programs` puts them here

  bool relaysIds() const { return order == GridOrder::Persistent && slope; }
};

struct ClusterPlan {
  bool hasWholeLines = false;   // a guard says that no row of a copy lies across two cache lines, so blocks stay single
  std::vector<Op*> rings;       // that two neighbouring blocks fill together
  std::vector<Op*> multicasts;  // their copies that serve both blocks, wherever those need the same tile
};

}  // namespace tegula
