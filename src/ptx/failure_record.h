// How a kernel tells the host which of its assertions failed.
#pragma once

#include <cstdint>
#include <string>

namespace tegula {

class Op;

// A failing thread writes this in one store, and then stops the kernel.
struct alignas(16) FailureRecord {
  uint32_t site = 0;  // never 0 once written
  uint32_t program[3] = {};
};

inline constexpr uint32_t kUnknownProgram = ~uint32_t(0);

// A kernel with assertions declares this variable, which holds the record's address. A launcher may leave it 0.
inline constexpr const char* kFailureVariable = "__tegula_failure";

// The driver's function, which prints a message itself. A kernel with asynchronous dots or checked
// windows does not call it.
inline constexpr const char* kAssertFunction = "__assertfail";

// Of an assertion; or of an access, for the check that it gets if it becomes a window.
std::string failureMessage(const Op& op);

// Names either by its message and its place, which no pass changes.
uint32_t siteOf(const Op& assertion);

}  // namespace tegula
