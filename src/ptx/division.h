// Integer division. ptxas expands even one by a constant in full, so that is done here, by a multiplication.
#pragma once

#include "ptx/writer.h"

namespace tegula::ptx {

// Of 32 or 64 bits, toward zero.
Reg divide(Writer& ptx, Reg dividend, Reg divisor, bool isSigned);
Reg remainder(Writer& ptx, Reg dividend, Reg divisor, bool isSigned);

}  // namespace tegula::ptx
