// The names of the planner's choices, which `skip_passes` and variants take beside those of optional passes.
#pragma once

#include <string_view>

namespace tegula {

struct Choice {
  std::string_view name;
  std::string_view pass;    // that carries it out, which may have the same name
  bool takesGuard = false;  // so the plain variant goes without it
};

// clang-format off
inline constexpr Choice kChoices[] = {
    {"fit-warps",          "plan-kernel"},
    {"load-by-tma",        "make-windows",   true},
    {"load-by-producer",   "split-roles",    true},
    {"store-by-tma",       "make-windows",   true},
    {"build-maps",         "make-windows"},
    {"specialize-warps",   "split-roles"},
    {"pipeline-loops",     "copy-ahead"},
    {"prefetch-loads",     "load-ahead"},
    {"skip-trips",         "compact-loops"},
    {"stagger-dots",       "defer-steps"},
    {"reorder-trips",      "order-trips"},
    {"deepen-rings",       "size-rings"},
    {"take-turns",         "mark-turns"},
    {"delay-stores",       "defer-stores"},
    {"order-programs",     "order-programs", true},
    {"guard-lines",        "plan-blocks",    true},
    {"pair-blocks",        "pair-blocks"},
    {"announce-epilogues", "announce-epilogues"},
    {"announce-loads",     "announce-loads"},
};
// clang-format on

// The choice to leave in shared memory the operands for which a loop has no registers. It takes no guard.
inline constexpr char kShareInvariants[] = "stage-operands:invariants";

}  // namespace tegula
