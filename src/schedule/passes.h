// The planner's steps and the passes that carry its plan out, in the order in which they run. Each is the file of its
// name.
#pragma once

#include <map>
#include <memory>

#include "launch/plan.h"
#include "layout/shared_access.h"
#include "schedule/plan/plan.h"
#include "target/occupancy.h"

namespace tegula {

class Overlaps;

inline constexpr int kMostStages = 16;

// How many blocks with so much shared memory a multiprocessor holds, of the few that dots leave registers for.
int blocksWithin(int sharedBytes, const Target& target);

// The layout in which each reduction or scan that rounds takes its operands, by its origin. That decides its order.
using SumLayouts = std::map<int, Layout>;

// What the passes are given, and the plans that they fill in.
struct Schedule {
  const Target& target;
  int numStages;                 // for a loop that asks for no number of its own
  int maxRegisters;              // for each thread, at launch; 0 leaves it to the assembler
  int stageLimit = kMostStages;  // for any loop; lowered until the kernel fits in shared memory
  Plan plan;
  LaunchPlan launch;
  bool keepsThreads = false;  // the kernel could tell if its block had more than it asked for
  SumLayouts sumLayouts;      // those that are given stay, so that all variants give the same bits

  // Whether the variant may make a choice: one of plan/choices.h, or a single decision as in Guard::choice.
  std::function<bool(const std::string&)> allows;
  // The same, and the remarks that follow are about that choice.
  bool considers(std::string_view choice);

  const Function* tile = nullptr;  // in which the ops have their origins
  std::shared_ptr<Overlaps> knownOverlaps;
  Overlaps& overlaps();

  Transfer sharedWrite() const { return target.hasStoreMatrix ? Transfer::Write : Transfer::WriteWithoutMatrices; }
  int stagesOf(const Op& loop) const;

  // Tells the user what the running pass did at this place, or why not and what would help.
  std::string_view pass;
  void note(const Op& op, std::string text, std::string advice = {});

  // Completes a window's map, for copies of this shape.
  void setBox(const Op& window, const Shape& box);
};

void splitGathers(Function& function, Schedule& schedule);
void padExtents(Function& function, Schedule& schedule);
void readOnce(Function& function, Schedule& schedule);  // waits.cpp
void relaxAtomics(Function& function, Schedule& schedule);
void alignRows(Function& function, Schedule& schedule);
void testAlignment(Function& function, Schedule& schedule);
void planKernel(Function& function, Schedule& schedule);
void placeGates(Function& function, Schedule& schedule);  // gates.cpp
void makeWindows(Function& function, Schedule& schedule);
void loadReadOnly(Function& function, Schedule& schedule);
void stageOperands(Function& function, Schedule& schedule);
void planGrid(Function& function, Schedule& schedule);
void orderPrograms(Function& function, Schedule& schedule);
void loadAhead(Function& function, Schedule& schedule);
void compactLoops(Function& function, Schedule& schedule);
void splitRoles(Function& function, Schedule& schedule);
void stageStores(Function& function, Schedule& schedule);
void copyAhead(Function& function, Schedule& schedule);
void planEpilogues(Function& function, Schedule& schedule);  // prefetches.cpp
void announceEpilogues(Function& function, Schedule& schedule);
void skipMasks(Function& function, Schedule& schedule);
void assignLayouts(Function& function, Schedule& schedule);
void placeMoves(Function& function, Schedule& schedule);  // moves.cpp
void planTrips(Function& function, Schedule& schedule);   // plan_kernel.cpp
void deferSteps(Function& function, Schedule& schedule);
void orderTrips(Function& function, Schedule& schedule);
void chooseWidths(Function& function, Schedule& schedule);
void placeDotWaits(Function& function, Schedule& schedule);
void trimBuffers(Function& function, Schedule& schedule);
void planSlots(Function& function, Schedule& schedule);  // plan_resources.cpp
void sizeRings(Function& function, Schedule& schedule);  // size_roles.cpp
void allocateShared(Function& function, Schedule& schedule);
void insertBarriers(Function& function, Schedule& schedule);
void guardOverlaps(Function& function, Schedule& schedule);  // overlaps.cpp
void planTiming(Function& function, Schedule& schedule);     // plan_kernel.cpp
void markTurns(Function& function, Schedule& schedule);      // order_trips.cpp
void deferStores(Function& function, Schedule& schedule);
void announceLoads(Function& function, Schedule& schedule);
void planBlocks(Function& function, Schedule& schedule);  // plan_kernel.cpp
void pairBlocks(Function& function, Schedule& schedule);
void describeMaps(Function& function, Schedule& schedule);
void divideRegisters(Function& function, Schedule& schedule);  // size_roles.cpp

}  // namespace tegula
