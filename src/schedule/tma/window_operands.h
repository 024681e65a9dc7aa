// Computes what a window takes as scalar IR.
#pragma once

#include "schedule/tma/window_shape.h"

namespace tegula {

struct WindowOperands {
  Value* pointer;
  Values coordinates;
  Value* map = nullptr;      // if the kernel builds it
  Value* isValid = nullptr;  // unless the window always stands for the access
};

// All but the map stand just before the access.
WindowOperands computeOperands(const Window& window, Op& access, Atoms& atoms);

}  // namespace tegula
