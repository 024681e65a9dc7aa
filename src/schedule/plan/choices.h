// The names of the planner's choices, which `skip_passes` and variants take beside those of optional passes.
#pragma once

#include <string_view>

namespace tegula {

struct Choice {
  std::string_view name;
  std::string_view pass;    // that carries it out
  bool takesGuard = false;  // so the plain variant goes without it
};

// clang-format off
inline constexpr Choice kChoices[] = {
    {"fit-warps",        "plan-kernel"},
    {"load-by-tma",      "make-windows",  true},
    {"load-by-producer", "split-roles",   true},
    {"store-by-tma",     "make-windows",  true},
    {"build-maps",       "make-windows"},
    {"specialize-warps", "split-roles"},
    {"pipeline-loops",   "copy-ahead"},
    {"prefetch-loads",   "load-ahead"},
    {"skip-trips",       "compact-loops"},
    {"stagger-dots",     "defer-steps"},
    {"reorder-trips",    "order-trips"},
    {"deepen-rings",     "size-rings"},
    {"take-turns",       "mark-turns"},
    {"delay-stores",     "defer-stores"},
};
// clang-format on

}  // namespace tegula
