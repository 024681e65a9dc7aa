#pragma once

#include <initializer_list>

#include "ir/ir.h"

namespace tegula {

// Makes each access assert that no `suspect` op on i32 has overflowed on the way to an address that it uses. Not a pass
// of the table: it takes the function as the user wrote it, before any constants are folded.
// It expands the accesses of descriptors, to see their addresses.
void checkOffsets(Function& function, std::initializer_list<Opcode> suspects);

}  // namespace tegula
