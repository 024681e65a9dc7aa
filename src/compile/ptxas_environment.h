// The environment in which ptxas runs.
#pragma once

#include <string>
#include <vector>

namespace tegula {

// Whether this is a virtual machine that hands its free memory back to the host. A huge page then mostly has to be
// fetched from the host again, piece by piece, and costs several times what it saves.
bool returnsFreePages(const std::string& balloons = "/sys/bus/virtio/drivers/virtio_balloon");

// This process's variables, as NAME=value. On a small kernel, ptxas spends a quarter of its time on the page faults of
// its growing heap, so GLIBC_TUNABLES has that heap grow in large steps. The user's own tunables prevail.
std::vector<std::string> environmentForPtxas(bool withHugePages);

}  // namespace tegula
