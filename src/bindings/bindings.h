// The parts of the extension module `tegula._core`.
#pragma once

#include <nanobind/nanobind.h>

namespace tegula {

namespace nb = nanobind;

class UserError;
struct CompileOptions;
struct HostHooks;

// Call within a catch block: sets the Python exception that stands for the C++ one in flight.
void setPythonError() noexcept;

// Throws if a signal handler raised, as Ctrl-C's does. The calling thread need not hold the GIL.
void checkSignals();

// Call within a catch block: throws the error again, placed at the user's line of Python if it has no place.
[[noreturn]] void rethrowAtCaller(const UserError& error);

CompileOptions compileOptionsOf(nb::handle options);

// Let Ctrl-C stop a kernel on the host, and print through Python.
const HostHooks& pythonHooks();

void bindLang(nb::module_& module);
void bindRuntime(nb::module_& module);
void bindSim(nb::module_& module);
void bindTools(nb::module_& module);
void bindTuning(nb::module_& module);
void bindModel(nb::module_& module);
void bindArrays(nb::module_& module);
void bindDispatcher(nb::module_& module);

}  // namespace tegula
