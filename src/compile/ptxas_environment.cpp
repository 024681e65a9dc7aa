#include "compile/ptxas_environment.h"

#include <unistd.h>

#include <algorithm>

#include "support/files.h"
#include "support/format.h"

extern char** environ;  // NOLINT(readability-redundant-declaration): only some systems declare it

namespace tegula {

bool returnsFreePages(const std::string& balloons) {
  constexpr size_t kReportingBit = 5;  // VIRTIO_BALLOON_F_REPORTING
  return std::ranges::any_of(namesIn(balloons), [&](const std::string& device) {
    const std::string bits = readFile(format("$0/$1/features", balloons, device)).value_or("");
    return bits.size() > kReportingBit && bits[kReportingBit] == '1';
  });
}

std::vector<std::string> environmentForPtxas(bool withHugePages) {
  constexpr std::string_view kTunables = "GLIBC_TUNABLES=";
  constexpr int kStepBytes = 16 << 20;
  // Blocks below the threshold come from the heap, and not from mappings of their own.
  std::string tunables = format("$0glibc.malloc.top_pad=$1:glibc.malloc.mmap_threshold=$1", kTunables, kStepBytes);
  if (withHugePages) tunables += ":glibc.malloc.hugetlb=1";
  std::vector<std::string> entries;
  for (char** entry = environ; entry && *entry; ++entry) {
    if (std::string_view(*entry).starts_with(kTunables)) {
      tunables.append(":").append(*entry + kTunables.size());
    } else {
      entries.emplace_back(*entry);
    }
  }
  entries.push_back(std::move(tunables));
  return entries;
}

}  // namespace tegula
