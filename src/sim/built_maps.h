// Follows the tensor maps that a launch writes to global memory. TMA keeps maps in a cache of each multiprocessor's,
// and may read one at any time until its copy has ended.
#pragma once

#include <unordered_map>
#include <vector>

#include "sim/shadow.h"

namespace tegula::sim {

struct Warp;

class BuiltMaps {
 public:
  bool has(uint64_t address) const { return maps_.contains(address); }

  // Fails if a copy may still be reading what was there.
  void noteWrite(const Warp& warp, int lane, uint64_t address, bool isReleased);

  // The two fences. A release covers all maps that the warp has written.
  void release(const Warp& warp);
  void acquire(const Warp& warp, int lane, uint64_t address);

  // Fails unless both fences lie between the map's last write and this copy.
  void checkUse(const Warp& warp, int lane, uint64_t address) const;

  // `access` is that of the unit which does the copy.
  void noteCopy(const Warp& warp, uint64_t address, const Access& access);

 private:
  struct Event {
    int64_t cluster;
    Access access;
  };

  struct Map {
    Event write;
    bool isReleased;
    std::vector<Event> acquires, copies;  // since the write; of the copies, only each agent's last
  };

  std::unordered_map<uint64_t, Map> maps_;
};

}  // namespace tegula::sim
