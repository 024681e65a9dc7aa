#include "sim/built_maps.h"

#include <algorithm>

#include "sim/machine.h"

namespace tegula::sim {
namespace {

// For an access within the warp's cluster.
bool follows(const Warp& warp, int lane, const Access& access) {
  const bool isOwn = access.agent == warp.agent() && (access.lane == lane || access.lane == kWholeWarp);
  return isOwn || warp.known[access.agent] >= access.time;
}

}  // namespace

void BuiltMaps::noteWrite(const Warp& warp, int lane, uint64_t address, bool isReleased) {
  Map& map = maps_[address];
  for (const auto& [cluster, copy] : map.copies) {
    if (cluster != warp.cluster.index || follows(warp, lane, copy)) continue;
    warp.fail(lane,
              format("this rewrites a tensor map that the copy at $0 may still be reading",
                     warp.program.describe(copy.instruction)),
              "wait for that copy to end first, or build the map in another place");
  }
  map = {{warp.cluster.index, warp.accessBy(lane, Use::Write)}, isReleased};
}

void BuiltMaps::release(const Warp& warp) {
  for (auto& [address, map] : maps_)
    map.isReleased |= map.write.cluster == warp.cluster.index && follows(warp, map.write.access.lane, map.write.access);
}

void BuiltMaps::acquire(const Warp& warp, int lane, uint64_t address) {
  const auto found = maps_.find(address);
  if (found == maps_.end() || !found->second.isReleased) return;
  const Event& write = found->second.write;
  if (write.cluster != warp.cluster.index || follows(warp, lane, write.access))
    found->second.acquires.push_back({warp.cluster.index, warp.accessBy(lane, Use::Read)});
}

void BuiltMaps::checkUse(const Warp& warp, int lane, uint64_t address) const {
  const auto found = maps_.find(address);
  if (found == maps_.end()) return;
  const Map& map = found->second;
  const auto covers = [&](const Event& acquire) {
    return acquire.cluster == warp.cluster.index && &warp.cluster.warps[acquire.access.warp].block == &warp.block &&
           follows(warp, lane, acquire.access);
  };
  if (std::ranges::any_of(map.acquires, covers)) return;
  warp.fail(lane,
            format("missing tensor map fence: this copy may see the map as it was before the write at $0",
                   warp.program.describe(map.write.access.instruction)),
            map.isReleased ? "run fence.proxy.tensormap::generic.acquire in this block between the two"
                           : "run fence.proxy.tensormap::generic.release after the write, and then the acquire");
}

void BuiltMaps::noteCopy(const Warp& warp, uint64_t address, const Access& access) {
  const auto found = maps_.find(address);
  if (found == maps_.end()) return;
  std::vector<Event>& copies = found->second.copies;
  std::erase_if(copies, [&](const Event& copy) {
    return copy.cluster == warp.cluster.index && copy.access.agent == access.agent;
  });
  copies.push_back({warp.cluster.index, access});
}

}  // namespace tegula::sim
