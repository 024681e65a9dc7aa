// Which kernels have programs that wait, for each other or for another stream or GPU.
#pragma once

#include "ir/ir.h"
#include "schedule/guards/overlaps.h"

namespace tegula {

// Whether the op, in a loop, may be reading again and again what another program is to write.
bool mayPoll(const Op& op);

// Whether no access may move across it. A program may be waiting there, or signalling.
bool ordersMemory(const Op& op);

// Whether an atomic, or a window that stands for one, has this half of "acq_rel".
bool acquires(const Op& op);
bool releases(const Op& op);

// Whether the load may run before an op that comes earlier in its program, as far as that op orders memory. If the op
// writes, the two must also be apart. The load must still have ended before any such op that comes later.
bool mayRunAhead(const Op& load, const Op& op, const Overlaps& overlaps);

// Whether some program may wait for one that has not started, so that all of them must be resident at once. A lock
// does not count, since whoever holds it is running.
bool waitsForPrograms(const Function& function);

}  // namespace tegula
