// Which GPUs have an instruction. These are PTX's rules, so they also check the target table.
#pragma once

#include <string_view>

namespace tegula::sim {

inline constexpr int kFirstWithEveryInstruction = 90;  // of those that the simulator knows

// The oldest compute capability that has the instruction, as 10 * major + minor; 0 for one that all targets have.
int leastCapability(std::string_view mnemonic);

}  // namespace tegula::sim
