// The version that a module declares. A driver or a ptxas refuses any version later than its own, whatever the code
// holds, so it is the least that will do.
#pragma once

#include <string>
#include <string_view>

#include "target/target.h"

namespace tegula::ptx {

// As in "8.0". The code may hold inline PTX and libdevice. What those use of versions after 8.4 is left for the
// assembler to name.
std::string leastVersion(std::string_view code, const Target& target);

// Whether the code builds tensor maps, and the first release of CUDA that assembles such code.
bool buildsMaps(std::string_view code);
inline constexpr int kReleaseThatBuildsMaps = 12080;

}  // namespace tegula::ptx
