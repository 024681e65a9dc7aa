#pragma once

#include "schedule/passes.h"

namespace tegula {

// What `allocateShared` would come to.
int sharedBytesNeeded(const Function& function, const Schedule& schedule);

}  // namespace tegula
