// The parts of the extension module `tegula._core`.
#pragma once

#include <nanobind/nanobind.h>

namespace tegula {

namespace nb = nanobind;

// Call within a catch block: sets the Python exception that stands for the C++ one in flight.
void setPythonError() noexcept;

// Throws if a signal handler raised, as Ctrl-C's does. The calling thread need not hold the GIL.
void checkSignals();

}  // namespace tegula
