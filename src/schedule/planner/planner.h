// The parts of the planner. Each reads the IR and writes only the plan, its remarks and the guards that it needs.
//
// The files named loop_* are the loop scheduler. It gives each op of a loop a role (loop_roles), a stage
// (loop_stages, loop_ends) and a place in its trip (loop_order).
#pragma once

#include "schedule/passes.h"

namespace tegula {

// Which accesses go through TMA, and which loads are the producer's.
void planRoles(Function& function, Schedule& schedule);

// Which of the other loads run some trips early, and which loops pass over their idle trips.
void planStages(Function& function, Schedule& schedule);

// Which operands of mma.sync stay in shared memory.
void planSharedOperands(Function& function, Schedule& schedule);

// Notes, for each load of a dot's operand that runs no trip early, the line that prevents it.
void noteStalls(const Function& function, Schedule& schedule);

// These two need the tiles' layouts.
void planDeferredSteps(Function& function, Schedule& schedule);
void planOrders(Function& function, Schedule& schedule);

// These two need the barriers.
void planTurns(Function& function, Schedule& schedule);
void planDeferredStores(Function& function, Schedule& schedule);

// Which loads of a long elementwise program are prefetched. This needs their widths.
void planOpeningLoads(Function& function, Schedule& schedule);

// Whether blocks share their loads in pairs, and how many registers each role has.
void planClusters(Function& function, Schedule& schedule);
void planRegisters(Function& function, Schedule& schedule);

// How the roles share a multiprocessor's registers.
struct RegisterShares {
  int blocks, producerWarps;
  int atLaunch = 0;                 // 0 leaves it to the user or the assembler
  int consumers = 0, producer = 0;  // after they have traded; 0 if they do not
};

// For consumers that need so many registers, in a block with so much shared memory.
RegisterShares shareRegisters(const Op& roles, int needed, int sharedBytes, const Schedule& schedule);

}  // namespace tegula
