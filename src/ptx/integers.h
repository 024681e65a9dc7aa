// Arithmetic on integers of 32 and 64 bits and on predicates. It folds constants, and keeps them apart as offsets.
#pragma once

#include "ptx/writer.h"

namespace tegula::ptx {

Reg add(Writer& ptx, Reg a, Reg b);
Reg subtract(Writer& ptx, Reg a, Reg b);
Reg multiply(Writer& ptx, Reg a, Reg b);
Reg multiplyHigh(Writer& ptx, Reg a, Reg b, bool isSigned);

// These take predicates too.
Reg bitAnd(Writer& ptx, Reg a, Reg b);
Reg bitOr(Writer& ptx, Reg a, Reg b);
Reg bitXor(Writer& ptx, Reg a, Reg b);
Reg negate(Writer& ptx, Reg predicate);

// Left for a positive distance; logically right for a negative one.
Reg shift(Writer& ptx, Reg a, int distance);

// base + scale * index, for a base of 64 bits and an index of 32.
Reg addScaled(Writer& ptx, Reg base, Reg index, bool isSigned, int scale);
Reg extend(Writer& ptx, Reg a, bool isSigned);
Reg truncate(Writer& ptx, Reg a);

// `test` is PTX's: "lt", "le", "eq" or "ne".
Reg compare(Writer& ptx, std::string_view test, bool isSigned, Reg a, Reg b);

// Of any width.
Reg select(Writer& ptx, Reg predicate, Reg ifTrue, Reg ifFalse);

}  // namespace tegula::ptx
