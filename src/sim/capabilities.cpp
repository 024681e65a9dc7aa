#include "sim/capabilities.h"

#include <algorithm>
#include <array>
#include <string>

namespace tegula::sim {
namespace {

// Each part that is not empty occurs in the mnemonic, which stands between a caret and a dot.
struct Requirement {
  int capability;
  std::array<std::string_view, 2> parts;
};

// The first row that fits decides.
// clang-format off
constexpr Requirement kRequirements[] = {
    {90, {"^wgmma."}}, {90, {"^stmatrix."}}, {90, {"^elect."}}, {90, {"^setmaxnreg."}}, {90, {"^griddepcontrol."}},
    {90, {".bulk."}}, {90, {".tensormap"}}, {90, {"cluster"}}, {90, {"^fence.proxy.async."}},
    {90, {"^mbarrier.try_wait."}}, {90, {"^mbarrier.", "_tx."}},
    {90, {"^atom.", ".v"}}, {90, {"^red.", ".v"}},
    {90, {"^mma.sync.aligned.m16", ".f64."}},
    {89, {".e4m3"}}, {89, {".e5m2"}},

    {80, {"^mma.", ".bf16."}}, {80, {"^fma.", ".bf16"}}, {80, {"^min.", ".bf16"}}, {80, {"^max.", ".bf16"}},
    {80, {"^abs.", ".bf16"}}, {80, {"^neg.", ".bf16"}},
    {80, {".bf16.f32."}}, {80, {".bf16x2.f32."}}, {80, {"^cvt.f32.bf16."}},
    {90, {".bf16"}},

    {80, {"^cp.async."}}, {80, {"^mbarrier."}}, {80, {"^redux."}}, {80, {"^createpolicy."}}, {80, {".L2::cache_hint."}},
    {80, {".NaN."}}, {80, {"^min.", ".f16"}}, {80, {"^max.", ".f16"}}, {80, {".f16x2.f32."}}, {80, {".tf32."}},
    {80, {".m16n8k16."}}, {80, {".m16n8k32."}}, {80, {"^mma.", ".f64."}},
};
// clang-format on

}  // namespace

int leastCapability(std::string_view mnemonic) {
  const std::string whole = "^" + std::string(mnemonic) + ".";
  const auto occurs = [&](std::string_view part) { return whole.find(part) != std::string::npos; };
  for (const Requirement& requirement : kRequirements) {
    if (std::ranges::all_of(requirement.parts, occurs)) return requirement.capability;
  }
  return 0;
}

}  // namespace tegula::sim
