// The passes that take every GPU decision, in the order in which they run. Each is the file of its name.
#pragma once

#include <map>
#include <memory>

#include "launch/plan.h"
#include "layout/shared_access.h"
#include "target/target.h"

namespace tegula {

class Function;
class Op;
class Overlaps;

inline constexpr int kMostStages = 16;

// The most shared memory that each of so many blocks on one multiprocessor can have. The driver keeps 1 KB of each
// share.
inline int sharedBytesFor(int blocks, const Target& target) {
  return target.sharedBytesPerMultiprocessor / blocks / 256 * 256 - 1024;
}

// The most registers that each thread of so many warps on one multiprocessor can have.
int registersFor(int warps);

// The layout in which each reduction or scan that rounds takes its operands, by its origin. That decides its order.
using SumLayouts = std::map<int, Layout>;

// What the passes are given, and the plan that they fill in.
struct Schedule {
  const Target& target;
  int numWarps;
  int numStages;                 // for a loop that asks for no number of its own
  int maxRegisters;              // for each thread, at launch; 0 leaves it to the assembler
  int stageLimit = kMostStages;  // for any loop; lowered until the kernel fits in shared memory
  LaunchPlan launch;
  int deepestRing = 0;
  bool keepsThreads = false;      // the kernel could tell if its block had more than it asked for
  bool hasWholeLines = false;     // a guard says that no row of a copy lies across two cache lines
  bool needsSecondBlock = false;  // on its multiprocessor, to keep the tensor cores busy: worth more than stages
  SumLayouts sumLayouts;          // those that are given stay, so that all variants give the same bits

  // Whether the variant may make a choice that takes a guard. See Guard::choice.
  std::function<bool(const std::string&)> allows;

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
void fitWarps(Function& function, Schedule& schedule);
void testAlignment(Function& function, Schedule& schedule);
void loadByTma(Function& function, Schedule& schedule);  // choose_windows.cpp
void loadByProducer(Function& function, Schedule& schedule);
void storeByTma(Function& function, Schedule& schedule);  // likewise
void alignRows(Function& function, Schedule& schedule);
void loadReadOnly(Function& function, Schedule& schedule);
void stageOperands(Function& function, Schedule& schedule);
void orderPrograms(Function& function, Schedule& schedule);
void specializeWarps(Function& function, Schedule& schedule);
void stageStores(Function& function, Schedule& schedule);
void pipelineLoops(Function& function, Schedule& schedule);
void prefetchLoads(Function& function, Schedule& schedule);
void sinkLoads(Function& function, Schedule& schedule);
void announceEpilogues(Function& function, Schedule& schedule);
void skipMasks(Function& function, Schedule& schedule);
void assignLayouts(Function& function, Schedule& schedule);
void placeMoves(Function& function, Schedule& schedule);  // moves.cpp
void staggerDots(Function& function, Schedule& schedule);
void chooseWidths(Function& function, Schedule& schedule);
void placeDotWaits(Function& function, Schedule& schedule);
void trimBuffers(Function& function, Schedule& schedule);
void deepenRings(Function& function, Schedule& schedule);
void allocateShared(Function& function, Schedule& schedule);
void insertBarriers(Function& function, Schedule& schedule);
void guardOverlaps(Function& function, Schedule& schedule);  // overlaps.cpp
void takeTurns(Function& function, Schedule& schedule);
void delayStores(Function& function, Schedule& schedule);
void guardLines(Function& function, Schedule& schedule);  // pair_blocks.cpp
void pairBlocks(Function& function, Schedule& schedule);
void announceLoads(Function& function, Schedule& schedule);
void describeMaps(Function& function, Schedule& schedule);
void divideRegisters(Function& function, Schedule& schedule);

}  // namespace tegula
