// Every choice of how one variant of a kernel runs. The planner fills it, and the passes carry it out.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "ir/ir.h"
#include "layout/hardware.h"
#include "schedule/plan/grid_plan.h"

namespace tegula {

// How a tile gets from global memory to the threads, or back, if not by a plain load or store where the program has it.
enum class Transport {
  Registers,     // by the threads, some trips early
  Copy,          // by cp.async, which the warps that compute start some trips early
  ProducerCopy,  // by the producer's cp.async
  Tma,           // a load is the producer's, and a store drains while the program goes on
};

struct AccessPlan {
  Op* op;            // a pass that replaces it puts the new one here
  std::string what;  // as in "load 128x64 x f16"
  Transport transport;
  int slots = 1;       // of its ring
  int tripsAhead = 0;  // the producer has none: it gets as far ahead as the slots allow
  int lateParts = 0;   // in which a store leaves under the next tile's dots; 0 if it leaves at once

  bool isProduced() const {
    return transport == Transport::ProducerCopy || (transport == Transport::Tma && !op->hasAny(Writes));
  }
};

struct DotPlan {
  Op* op;
  std::string what;
  DotUnit unit;
  bool isCrowded = false;               // its loop is short of registers, so it reads its operands only as it runs
  std::vector<DotSide> sharedOperands;  // from before that loop, which stay in shared memory
};

// A load for whose tile L2 is asked beforehand.
struct PrefetchPlan {
  Op* load;
  Op* loop = nullptr;  // of dots, before the load; null if the program asks as it starts
  int64_t trips = 0;   // before that loop's end
};

// What a pass has done on its own, where no other choice depends on it. It is here only to be printed.
struct Rewrite {
  const Op* op;
  std::string what;
};

// A stretch of a trip in which one warpgroup has the tensor cores. If `last` comes before `first`, it is the next
// trip's.
struct Turn {
  Op *first, *last;  // dots

  bool spansTrips() const;
};

struct LoopPlan {
  Op* op;
  std::vector<Block*> busyArms;  // of nested branches: trips that miss one are passed over, in a loop of their own
  int copies = 0;                // of the body, if it is unrolled
  std::vector<Op*> order;        // of the ops in the block that holds the dots; empty for the source's
  std::vector<Turn> turns;
  bool inheritsTurn = false, keepsTurn = false;  // from the loop before it, and for the one after it
  Op* deferredStep = nullptr;                    // a dot whose last step along K waits for the next trip
  std::vector<Op*> deferredStores;               // of the last tile, which leave under this loop's dots
};

// Two accesses in different roles, of which the later waits at a gate for the earlier wherever their bytes meet.
struct Crossing {
  Op *earlier, *later;
};

class Plan {
 public:
  int warps = 0, producerWarps = 0;
  int registers = 0, producerRegisters = 0;  // for each thread, where the roles trade theirs
  int blocks = 0;                            // on a multiprocessor, where there are roles
  bool needsSecondBlock = false;             // to keep the tensor cores busy, which is worth more than slots
  GridPlan grid;
  ClusterPlan cluster;

  // In the order in which they were planned.
  std::vector<AccessPlan> accesses;
  std::vector<DotPlan> dots;
  std::vector<LoopPlan> loops;
  std::vector<Crossing> gates;
  std::vector<PrefetchPlan> prefetches;
  std::vector<Rewrite> rewrites;

  // Null for an access that stays as the program has it.
  const AccessPlan* find(const Op& access) const;
  AccessPlan& add(Op& access, Transport transport, int slots = 1);
  void replace(const Op& access, Op& replacement);
  AccessPlan& of(const Op& access) { return accesses[places_.at(&access)]; }

  void add(Op& dot, DotUnit unit);
  DotPlan& ofDot(const Op& dot) { return dots[places_.at(&dot)]; }
  const DotPlan& ofDot(const Op& dot) const { return dots[places_.at(&dot)]; }

  LoopPlan& ofLoop(Op& loop);  // which it adds if need be
  void replaceLoop(const Op& loop, Op& replacement);

  bool isProduced(const Op& op) const { return find(op) && find(op)->isProduced(); }
  bool waitsAtGate(const Op& load, const Op& write) const;  // wherever their bytes meet
  bool hasProducer() const;
  int mostSlots() const;

 private:
  std::unordered_map<const Op*, size_t> places_;  // in the list of the op's kind
};

// Its part of a variant's name, and of `skip_passes`.
std::string tmaChoiceOf(const Op& access);

// For people to read: docs/schedule.md explains each line.
std::string toText(const Plan& plan);

}  // namespace tegula
