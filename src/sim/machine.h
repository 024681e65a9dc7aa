// The state of a running launch: the device, its resident clusters, their blocks and their warps.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "sim/built_maps.h"
#include "sim/decoder.h"
#include "sim/global_memory.h"
#include "sim/handovers.h"
#include "sim/program.h"
#include "sim/shadow.h"
#include "sim/sim.h"

namespace tegula::sim {

// As on an H100, a block's shared memory starts above a reserved kilobyte, and its address carries the block's rank.
inline constexpr uint32_t kSharedStart = 1024;
inline constexpr int kRankShift = 24;

// Where shared and local memory lie among generic addresses. No host address is this high.
inline constexpr uint64_t kSharedWindow = uint64_t(0x51) << 56, kLocalWindow = uint64_t(0x52) << 56;

inline constexpr int kNamedBarriers = 16;

constexpr int64_t volumeOf(Grid grid) { return int64_t(grid[0]) * grid[1] * grid[2]; }

// What one instruction has cost.
struct Tally {
  int64_t instructions = 0, sectors = 0, fewestSectors = 0, wavefronts = 0, conflicts = 0, tensorCore = 0;
};

struct Device {
  const Program& program;
  const Entry& entry;
  const Launch& launch;
  const Options& options;
  const Target& target;
  int multiprocessors;
  Grid clusterSize;
  GlobalMemory memory;
  uintptr_t parameters = 0, variables = 0;
  uint32_t dynamicSharedStart = 0, sharedEnd = 0;
  std::vector<Tally> tallies;
  uint64_t instructions = 0;
  uint64_t changes = 0;  // grows whenever something happens that a waiting warp could notice
  std::vector<std::vector<Row>> spareRegisters;
  std::vector<bool> loadedAddresses;  // for each register, once an access has left the arrays
  Handovers handovers;
  BuiltMaps builtMaps;
};

// What ptxas gives each thread, as far as the entry says; otherwise 0.
int registersAtLaunch(const Entry& entry);

void runGrid(Device& device);

// Counts the warps that arrive, and hands what they knew to those that wait.
struct Barrier {
  int arrived = 0;
  int expected = 0;  // 0 for every warp that is still running
  int votes = 0, voters = 0;
  VectorClock clock;
  std::vector<Warp*> waiting;
};

struct MBarrier {
  // An asynchronous operation that will signal this barrier. It is run only once somebody waits for it.
  struct Delivery {
    Access issue;
    std::function<void()> finish;
  };

  Agent agent = 0;
  uint32_t time = 1;  // of the current phase, counted over all initializations
  uint32_t phase = 0;
  int64_t expected = 0, pending = 0, pendingBytes = 0;
  bool valid = false;
  VectorClock gathering, completed;
  std::vector<Delivery> deliveries;
};

struct Warpgroup {
  Agent agent = 0;
  int instruction = 0;              // the wgmma at which warps have gathered
  uint8_t arrived = 0, served = 0;  // a bit for each warp
};

struct Cluster;

struct Block {
  Cluster* cluster = nullptr;
  Grid id = {};
  int rank = 0;
  int runningWarps = 0;
  std::vector<std::byte> shared;  // indexed by address, without the rank
  Shadow shadow;
  std::array<Barrier, kNamedBarriers> barriers;
  std::map<uint32_t, MBarrier> mbarriers;
  std::vector<Warpgroup> warpgroups;
  VectorClock exited;
  std::map<int, Access> arrivalsOfPeers;  // the last by each warp of another block, which must land before the exit
  int spareRegisters = 0;                 // per thread, summed over warps: what setmaxnreg has given up
};

// Where an address leads.
struct Place {
  Space space;  // Global, Local or Shared
  uint64_t address;
  Block* block;  // of shared memory
  std::byte* data;

  Place operator+(uint64_t bytes) const { return {space, address + bytes, block, data + bytes}; }
};

// One lane's cp.async.
struct AsyncCopy {
  Place to;
  const std::byte* from;
  int bytes, sourceBytes;
  int instruction;
  uint32_t group;
  uint64_t serial;
  std::array<std::byte, kChunkBytes> atIssue;  // of the source
  std::optional<uint32_t> arrivalTime = {};    // of the warp, when it asked an mbarrier to wait for this
};

// A stretch of global memory.
struct Span {
  uint64_t address, bytes;
};

struct BulkStore {
  int instruction;
  uint32_t group;
  std::vector<Span> spans;
};

// A TMA store has read shared memory some time before it has written global memory.
struct StoreAgents {
  Agent reader, writer;
};

// What one thread has issued and not yet waited for.
struct LaneQueues {
  std::vector<AsyncCopy> copies;
  uint64_t copiesIssued = 0;
  uint32_t copyGroups = 0;
  std::vector<BulkStore> stores;
  uint32_t storeGroups = 0, storeGroupsRead = 0;
  std::optional<StoreAgents> storeAgents;
};

// A register's part in a wgmma, which lasts until that one's group is retired.
struct RegisterClaim {
  uint32_t group = 0;
  int instruction = 0;
  bool accumulates = false;
};

// Why a warp cannot go on: a pattern for `format`, with its arguments.
struct Wait {
  const char* pattern = "";
  std::array<int64_t, 4> values = {};
  int instruction = 0;
};

// What happened while warps had their turns.
struct Activity {
  int64_t instructions = 0;
  bool polled = false, polledGlobal = false, preempted = false;
};

struct Warp {
  // Lanes that are at the same instruction. Those at the lowest run first, and paths that meet are merged.
  struct Path {
    int pc;
    Lanes lanes;
    bool parked = false;  // until the next turn
  };

  Warp(Block& block, int index);

  void run(int64_t budget, Activity& activity);
  uint64_t stateHash() const;
  std::string describeWait() const;

  uint64_t* row(Reg reg) { return registers[reg].data(); }
  const uint64_t* value(Reg reg) const { return (reg >= 0 ? registers[reg] : program.constants[~reg]).data(); }
  Lanes holds(Condition condition) const;
  uint64_t addressOf(const Address& address, int lane) const {
    return (value(address.base)[lane] + address.offset) & address.mask;
  }
  Tally& tally() { return device.tallies[pc]; }

  // Ways for an instruction to steer its lanes.
  void jump(Lanes lanes, int target);
  void exit(Lanes lanes);
  void stall(const Wait& reason);                               // to run again in a later turn
  void yield(const Wait& reason, bool forOtherBlocks = false);  // done, but probably part of a spin loop
  bool gather(Lanes members);   // stalls, and is false, until those that still run are here
  bool gatherAll(Lanes lanes);  // for an .aligned instruction

  // Memory. `locate` checks bounds and alignment; `touch` checks order.
  Place locate(int lane, Space space, uint64_t address, int bytes, Use use, int alignment = 0);
  std::byte* locateGlobal(int lane, uint64_t address, uint64_t bytes, bool writing);
  Access accessBy(int lane, Use use, Via via = Via::Thread) const {
    return {time, pc, agent(), uint16_t(number), uint8_t(lane), via, use};
  }
  void touch(const Place& place, int bytes, const Access& access) { touch(place, bytes, access, known); }
  void touch(const Place& place, int bytes, const Access& access, const VectorClock& knowledge);
  void touchGlobal(uint64_t address, int bytes, const Access& access);  // where global races are checked
  void store(const Place& place, const void* bytes, int count, Access access);
  uint32_t sharedAddress(uint64_t offset) const { return uint32_t(block.rank << kRankShift) + uint32_t(offset); }

  // Order. A release hands on the accesses of all the warp's lanes.
  Agent agent() const { return agentOfWarp(number); }
  void release(VectorClock& to);
  void noteAcquire();  // from another cluster
  void syncLanes() { known.raise(agent(), time++); }

  std::string describeLane(int lane) const;
  std::string describe(const Access& access) const;
  [[noreturn]] void fail(int lane, std::string_view message, std::string_view advice = {}) const;
  [[noreturn]] void failAt(int instruction, int lane, std::string_view message, std::string_view advice = {}) const;
  [[noreturn]] void failAfterTmaStore(int lane, uint64_t address, int store) const;
  [[noreturn]] void failAfterChange(int lane, uint64_t address, int copy) const;

  Block& block;
  Cluster& cluster;
  Device& device;
  const Program& program;
  int index, number;  // in the block and in the cluster

  std::vector<Row> registers;
  std::vector<std::byte> local;
  Lanes running = 0;
  int pc = 0;
  Lanes active = 0;  // the lanes at pc, whether or not the guard lets them run
  Wait wait;

  uint32_t time = 1;
  VectorClock known;
  VectorClock fenced;    // what relaxed writes hand on: all that was known at the last fence
  VectorClock observed;  // what relaxed reads have seen, and the next fence will acquire
  std::array<uint64_t, 4> recentPolls = {};
  uint32_t polls = 0;
  std::map<int, Lanes> dependentSignals;  // the lanes that have run each griddepcontrol.launch_dependents

  enum class AtBarrier : uint8_t { No, Waiting, Released };
  AtBarrier atBarrier = AtBarrier::No;
  int barrierVotes = 0, barrierVoters = 0;
  std::optional<uint32_t> clusterPhase;  // in which it arrived and has yet to wait
  int registerBudget = 0;                // per thread; 0 where the entry sets none

  std::vector<LaneQueues> queues;  // for each lane, once needed
  LaneQueues& queuesOf(int lane);

  std::vector<RegisterClaim> claims;
  uint32_t wgmmaGroups = 0, wgmmaRetired = 0, wgmmaLatest = 0;

 private:
  enum class Flow : uint8_t { Next, Stall, Yield };

  uint64_t presetValue(const Preset& preset, int lane) const;
  bool choosePath();
  bool step();
  void checkClaims(const Instruction& instruction);
  void finish();

  std::vector<Path> paths_;  // all but the one being run
  Flow flow_ = Flow::Next;
  bool explained_ = false;  // whether this turn has set `wait`
  int nextPc_ = 0;
  Activity* activity_ = nullptr;
};

struct Cluster {
  Cluster(Device& device, int64_t index);
  Cluster(const Cluster&) = delete;
  ~Cluster();

  Agent newAgent() { return agents++; }

  Device& device;
  int64_t index;
  Grid id;
  std::vector<Block> blocks;
  std::vector<Warp> warps;
  int runningWarps = 0;
  Agent agents = 0;

  uint32_t barrierPhase = 0;
  VectorClock barrierGathering, barrierCompleted;

  Shadow globalShadow{Memory::Global};
  std::map<const std::byte*, VectorClock> flags;  // what releases have left at each address
};

// Lets go of barriers that were waiting only for a warp that has now exited.
void reviewBarriers(Block& block);

}  // namespace tegula::sim
