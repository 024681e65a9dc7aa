#include "runtime/settings.h"

#include <cstdlib>
#include <functional>

#include "support/format.h"

extern char** environ;

namespace tegula {
namespace {

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value ? value : "";
}

bool affectsCode(std::string_view entry) {
  if (entry.starts_with("TEGULA_DEVICE=") || entry.starts_with("TEGULA_SIM_")) return false;
  return entry.starts_with("TEGULA_") || entry.starts_with("TRITON_");
}

}  // namespace

std::string setting(std::string_view name) {
  std::string value = variable(format("TEGULA_$0", name));
  return value.empty() ? variable(format("TRITON_$0", name)) : value;
}

uint64_t settingsStamp() {
  uint64_t stamp = 0;
  for (char** entry = environ; entry && *entry; ++entry) {
    if (**entry == 'T' && affectsCode(*entry)) stamp += std::hash<std::string_view>()(*entry);
  }
  return stamp;
}

std::string cacheFolder() {
  if (std::string chosen = setting("CACHE_DIR"); !chosen.empty()) return chosen;
  const std::string caches = variable("XDG_CACHE_HOME");
  return (caches.empty() ? variable("HOME") + "/.cache" : caches) + "/tegula";
}

}  // namespace tegula
