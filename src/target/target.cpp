#include "target/target.h"

#include <vector>

#include "support/error.h"

namespace tegula {
namespace {

// clang-format off
constexpr Target kTargets[] = {
    // name   PTX       version cc  block       SM          SMs  cp.async stmatrix wgmma TMA
    {"sm_90", "sm_90a", "8.4",  90, 227 * 1024, 228 * 1024, 132, true,    true,    true, true},
};
// clang-format on

}  // namespace

std::span<const Target> allTargets() { return kTargets; }

const Target& targetNamed(std::string_view name) {
  std::vector<std::string_view> known;
  for (const Target& target : kTargets) {
    if (name == target.name || name == target.ptxName) return target;
    known.push_back(target.name);
  }
  throw UserError(ErrorKind::Launch, nullptr, format("Tegula cannot compile for $0; it knows $1", name, join(known)));
}

const Target& targetWithCapability(int capability) { return targetNamed(format("sm_$0", capability)); }

}  // namespace tegula
