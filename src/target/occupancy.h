// How the blocks on a multiprocessor share its shared memory, registers and threads.
#pragma once

#include <cstdint>

#include "target/target.h"

namespace tegula {

inline constexpr int kMostResidentBlocks = 32;            // on any GPU
inline constexpr int kReservedSharedBytes = 1024;         // that the driver keeps of each block's share
inline constexpr int kRegisterStep = 8;                   // in which a thread is granted registers
inline constexpr int kFewestRegisters = 24;               // that a thread keeps when it trades
inline constexpr int kMostRegistersBesideProducer = 240;  // for each thread of two warpgroups

// The most shared memory that each of so many blocks can have.
int sharedBytesFor(int blocks, const Target& target);

// The most registers that each thread of so many warps can have.
int registersFor(int warps);

// The most that a thread can be granted out of so many.
int grantedRegisters(int64_t available);

// How many blocks of so many warps there are threads for.
int mostBlocksOf(int warps, const Target& target);

}  // namespace tegula
