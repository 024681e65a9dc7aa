// The emission of each op, by the file that has it.
#pragma once

#include "ptx/emitter.h"

namespace tegula::ptx {

using EmitOp = void(Emitter&, const Op&);

EmitOp emitArithmetic;                                                           // arithmetic.cpp
EmitOp emitCast, emitBitcast;                                                    // casts.cpp
EmitOp emitArange, emitRearrange;                                                // shapes.cpp
EmitOp emitLoad, emitStore, emitAtomic, emitCopyAsync;                           // global_memory.cpp
EmitOp emitReadShared, emitWriteShared, emitConvert, emitGather, emitHistogram;  // shared_memory.cpp
EmitOp emitReduce, emitScan;                                                     // reductions.cpp
EmitOp emitDotScalar, emitDotWarp, emitDotAsync;                                 // dots.cpp
EmitOp emitIf, emitFor, emitWhile, emitMap;                                      // control.cpp
EmitOp emitPrint, emitAssert;                                                    // debug.cpp
EmitOp emitAsm;                                                                  // inline_asm.cpp

void emitOp(Emitter& emitter, const Op& op);

// Rounds to nearest, to any type but an fp8.
Reg convertNumber(Emitter& emitter, Reg number, DType from, DType to);

}  // namespace tegula::ptx
