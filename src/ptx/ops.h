// The emission of each op, by the file that has it.
#pragma once

#include "ptx/emitter.h"

namespace tegula::ptx {

using EmitOp = void(Emitter&, const Op&);

EmitOp emitArithmetic;                                                           // arithmetic.cpp
EmitOp emitCast, emitBitcast;                                                    // casts.cpp
EmitOp emitArange, emitPaddingTest, emitMove, emitRearrange;                     // shapes.cpp
EmitOp emitLoad, emitStore, emitAtomic, emitClock, emitCopyAsync, emitPrefetch;  // global_memory.cpp
EmitOp emitReadShared, emitWriteShared, emitConvert, emitGather, emitHistogram;  // shared_memory.cpp
EmitOp emitReduce, emitScan;                                                     // reductions.cpp
EmitOp emitDotScalar, emitDotWarp, emitDotAsync;                                 // dots.cpp
EmitOp emitIf, emitFor, emitWhile, emitMap;                                      // control.cpp
EmitOp emitPrint, emitAssert, checkWindow;                                       // debug.cpp
EmitOp emitAsm;                                                                  // inline_asm.cpp
EmitOp emitRoles, emitRing, emitRingAcquire, emitRingPublish, emitRingWait, emitRingRelease, emitTurn;  // rings.cpp
EmitOp emitCopyIn, emitCopyOut, emitPrefetchTile;  // tensor_copies.cpp
EmitOp emitMark, emitGate;                         // gates.cpp
EmitOp emitBuildMap;                               // built_maps.cpp

std::string mapName(int64_t map);
Reg mapAddress(Emitter& emitter, int64_t map);
Reg isFirstWarp(Emitter& e);  // of the role
// Of the slot that the producer is filling.
Reg fullBarrier(Emitter& emitter, const Value* ring);
// The producer waits until all that it has copied into the ring has arrived.
void awaitFills(Emitter& emitter, const Value* ring);

// At the start of each role: nothing is marked yet.
void openGates(Emitter& emitter, const Op& roles);
// Waits for all threads of both roles.
void meetOtherRole(Emitter& emitter, const Op& roles);

void emitOp(Emitter& emitter, const Op& op);

// Copies the element `index` of a checked window's tile between global memory and the address `shared`.
void moveElement(Emitter& emitter, const Op& window, Reg shared, Reg index, Reg isActive);

// One element's atomic, given what follows its pointer. Returns the old value.
Reg updateNarrowInteger(Emitter& emitter, const Op& op, const std::string& order, Reg pointer, Reg runs,
                        const Regs& operands);

// Rounds to nearest, to any type but an fp8.
Reg convertNumber(Emitter& emitter, Reg number, DType from, DType to);

inline bool hasCopies(const Op& ring) { return ring.get(attr::bytes) > 0 || ring.has(attr::copied); }

// Build the maps of the stores that follow a loop: one before the loop, and one while its last dots still run.
void publishMapsBefore(Emitter& e, const Op& loop);
void acquireMapsAfter(Emitter& e, const Op& loop);

}  // namespace tegula::ptx
