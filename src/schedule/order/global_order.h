// Which accesses of a program to global memory need a barrier between them.
//
// They take effect in order, through any pointers. A thread keeps the order of its own, so two need a barrier wherever
// one writes and an address may pass from thread to thread. Outside loops a barrier is cheaper than a guard that each
// launch evaluates, so guards only spare those of loops, and those that would make a producer's consumers wait for
// each other.
#pragma once

#include "schedule/guards/overlaps.h"
#include "schedule/passes.h"

namespace tegula {

// Of an atomic whose result nothing reads, and which may change places with any other of its kind; else empty.
std::string_view commutingKind(const Op& op);

// Whether a quiet atomic need not release this earlier access. Atomics that commute have no order, but one of integers
// or of a single number may be the signal that others are done. So it is exempt only from its own earlier trips.
bool needsNoRelease(const Op& earlier, const Op& atomic);

class GlobalOrder {
 public:
  GlobalOrder(const Function& function, Schedule& schedule);

  // Whether it is a persistent kernel's loop, whose trips have no order among them.
  bool isOverPrograms(const Op& loop) const;

  // `across` is the outermost loop that begins another trip in between, or null.
  bool needsBarrier(const Op& earlier, const Op& later, const Op* across);

  // As the earlier one there, accesses of one kind differ only in their very pointers and masks.
  size_t kindOf(const Op& access);

  // Whether one program may run `earlier` and then `later`.
  bool mayFollow(const Op& earlier, const Op& later) const;

  // The op itself, or the outermost of the program's loops around it that holds none of those `ops` that pass the test.
  Op& outsideLoops(Op& op, const std::vector<Op*>& ops, const std::function<bool(const Op*)>& test) const;

  // Whether an ordinary access and a copy out that follows it, or that it follows, may touch the same bytes.
  bool mayMeet(const Op& access, const Op& copy) { return !overlaps_.separate(access, copy); }

  // Whether each warp copies out only what it has loaded itself, as in `C += A @ B`.
  bool staysInWarps(const Op& load, const Op& copy);

  // Of two copies out, or of one and itself.
  bool mustLandBefore(const Op& earlier, const Op& later);

 private:
  bool keepsThreads(const Op& earlier, const Op& later, const Op* across, bool mayGuard);
  const Op* outermostOwnLoop(const Op& op) const;

  Schedule& schedule_;
  Overlaps& overlaps_;
  const bool hasRoles_;
  std::vector<const Op*> kinds_;  // an access of each
  std::map<std::tuple<const Op*, const Op*, bool, bool>, bool> keepsElements_;
};

}  // namespace tegula
