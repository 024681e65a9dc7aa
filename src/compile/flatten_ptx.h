// Turns a function of a PTX module into text that can stand anywhere in a kernel.
#pragma once

#include <string>
#include <string_view>

namespace tegula {

struct FlatPtx {
  std::string text;          // one block in braces, in which $0 is the result and $1, $2, ... are the parameters
  std::string declarations;  // the module's tables, which belong outside the kernel
};

// The function takes and returns scalars. Its callees are inlined too, and every register, label and table gets a name
// that starts with `prefix`. Throws a UserError without a place for a callee that has no body, and for PTX of a form
// that NVRTC is not known to write.
FlatPtx flattenPtx(std::string_view module, const std::string& function, const std::string& prefix);

}  // namespace tegula
