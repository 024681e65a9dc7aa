// Windows whose map the kernel builds.
#pragma once

#include "schedule/tma/window_shape.h"

namespace tegula {

// Whether no launch could know the access's base, one of its strides, or the range of one of its bounds.
bool isMadeInKernel(const Op& access, Forms& forms, PolynomialTerms& terms);

// Throws an Obstacle.
Window shapeBuiltWindow(const Op& access, Forms& forms, PolynomialTerms& terms);

}  // namespace tegula
