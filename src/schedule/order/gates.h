// Keeps a producer's load in order with a write that no guard can keep apart from it, by making the two roles meet.
//
//   for each tile:                    for each tile:
//     for k: load %a                    gate {written} all that the loop reads
//     store %c                 =>       for k: load %a
//                                       store %c
//                                       mark {written} all that was stored
//
// Both roles run the gates and the marks, and meet only where the two ranges do. The same goes the other way round for
// what the producer loads for its own use, such as an entry in a table: the load is marked, and the write has the gate.
// No gate stands in a loop that streams operands to dots. It stands before that loop, and covers all its trips.
#pragma once

#include <map>
#include <set>

#include "schedule/order/byte_range.h"
#include "schedule/plan/plan.h"

namespace tegula {

// One warp computes the scalars that TMA needs. A warpgroup can also compute tiles of addresses.
enum class Producer { Warp, Warpgroup };

bool canRun(const Op& op, Producer producer);

class Gates {
 public:
  // Whether there is a place for a gate between the two.
  bool canKeep(const Crossing& crossing) const;

  // What the producer must load in order to run the gate or the mark of this access.
  const std::vector<Op*>& loadsFor(Op& access) const { return placeOf(access).loads; }

  void place(const std::vector<Crossing>& crossings);

 private:
  struct Place {
    Op* holder;                               // which the gate stands before, and the mark after
    bool hasRange = false, isMasked = false;  // whether the producer can compute the pointers, and the mask too
    std::vector<Op*> loads = {};
  };

  const Place& placeOf(Op& access) const;
  ByteRange rangeOf(Op& access);
  void add(Opcode opcode, Op& access, bool isWritten);

  mutable std::map<const Op*, Place> places_;
  std::map<const Op*, ByteRange> ranges_;
  std::set<std::tuple<Opcode, const Op*, bool>> placed_;  // with the access, and whether it has {written}
};

bool hasGates(const Function& function);

}  // namespace tegula
