// TMA: bulk copies with and without a tensor map.
//
// A load moves its bytes only when its mbarrier is waited for. A store moves them at once, but both its source and its
// destination stay off limits until the waits, so that nothing can tell.
#include <algorithm>
#include <cstring>

#include "sim/instructions/atomic_operation.h"
#include "sim/instructions/mbarrier.h"
#include "sim/tensor_map.h"
#include "sim/traffic.h"

namespace tegula::sim {
namespace {

constexpr int kBoxAlignment = 128, kMapAlignment = 64;
constexpr uint16_t kNanFill = 0x7FF7;

// The global side of a copy. The shared side is `bytes` long, and holds span i from offsets[i] on, before the swizzle.
struct Box {
  uint32_t bytes = 0;
  std::vector<Span> spans;
  std::vector<uint32_t> offsets;
  int swizzleBytes = 0, alignment = kChunkBytes;
  uint16_t fill = 0;
  Type type;
  std::vector<std::byte> atIssue;  // the spans of a load, where global races are checked
};

// The operands that give the global side: a map with coordinates, or an address and a size.
struct GlobalSide {
  bool tensor;
  int rank = 0;
  Address address = {};
  std::vector<Reg> coordinates;
  Reg size = kSink;

  explicit GlobalSide(Decoder& d) : tensor(d.take("tensor")) {
    if (!tensor) return;
    rank = 1 + d.requireOne({"1d", "2d", "3d", "4d", "5d"});
    d.take("tile");
  }

  void takeAddress(Decoder& d) {
    address = d.address(tensor ? &coordinates : nullptr);
    d.require(coordinates.size() == rank, "it needs one coordinate for each dimension");
  }

  void takeSize(Decoder& d) {
    if (!tensor) size = d.source();
  }
};

TensorLayout readMap(Warp& warp, int lane, const GlobalSide& side) {
  const uint64_t address = warp.addressOf(side.address, lane);
  const Place place = warp.locate(lane, Space::Generic, address, sizeof(TensorMap), Use::Read, kMapAlignment);
  if (place.space != Space::Global) warp.fail(lane, "a tensor map must be a parameter or lie in global memory");
  warp.device.builtMaps.checkUse(warp, lane, address);
  TensorLayout map;
  std::memcpy(&map, place.data, sizeof map);
  if (const std::string complaint = map.complaint(); !complaint.empty())
    warp.fail(lane, "invalid tensor map: " + complaint);
  if (map.rank() != side.rank)
    warp.fail(lane, format("the tensor map has $0 dimensions, not $1", map.rank(), side.rank));
  return map;
}

Box boxOfTensor(Warp& warp, int lane, const GlobalSide& side, bool writing) {
  const TensorLayout map = readMap(warp, lane, side);
  const int64_t elementBytes = map.type().bytes(), rowBytes = map.box[0] * elementBytes;
  std::array<int64_t, kMostTensorDimensions> corner = {};
  int64_t rows = 1;
  for (int i = 0; i < side.rank; ++i) {
    corner[i] = int32_t(warp.value(side.coordinates[i])[lane]);
    if (writing && corner[i] < 0) warp.fail(lane, format("a TMA store cannot start at coordinate $0", corner[i]));
    if (i > 0) rows *= map.box[i];
  }
  if (corner[0] * elementBytes % kChunkBytes != 0) {
    warp.fail(lane, format("misaligned box: its first coordinate, $0, is no multiple of 16 bytes", corner[0]));
  }
  if (rows * rowBytes > warp.device.sharedEnd) warp.fail(lane, "the box is larger than the block's shared memory");

  Box box{uint32_t(rows * rowBytes),
          {},
          {},
          map.swizzleBytes(),
          kBoxAlignment,
          map.fillWithNan != 0 ? kNanFill : uint16_t(0),
          map.type()};
  // A load stops at the last element of a row, but a store writes all of the 16 bytes that hold it.
  const int64_t step = writing ? kChunkBytes / elementBytes : 1;
  const int64_t first = std::max<int64_t>(corner[0], 0),
                end = std::min(corner[0] + map.box[0], (int64_t(map.extents[0]) + step - 1) / step * step);
  for (int64_t row = 0; row < rows && first < end; ++row) {
    uint64_t address = map.base + first * elementBytes;
    bool inside = true;
    for (int64_t i = 1, rest = row; i < side.rank; rest /= map.box[i++]) {
      const uint64_t at = corner[i] + rest % map.box[i];
      inside &= at < map.extents[i];
      address += at * map.strides[i - 1];
    }
    if (!inside) continue;
    box.spans.push_back({address, uint64_t((end - first) * elementBytes)});
    box.offsets.push_back(uint32_t(row * rowBytes + (first - corner[0]) * elementBytes));
  }
  if (box.spans.empty() && !writing && !warp.device.memory.allows(map.base, 1, false)) {
    warp.fail(lane,
              "this box lies wholly outside its tensor, and TMA then reads at the map's base, which is in no array",
              "let the base be an address of the array, and the coordinates make up the difference");
  }
  return box;
}

Box boxOfBytes(Warp& warp, int lane, const GlobalSide& side) {
  const uint64_t address = warp.addressOf(side.address, lane);
  const auto bytes = uint32_t(warp.value(side.size)[lane]);
  if (bytes % kChunkBytes != 0 || address % kChunkBytes != 0 || bytes > warp.device.sharedEnd) {
    warp.fail(lane, format("a bulk copy of $0 bytes at $1 is misaligned or larger than shared memory", bytes,
                           warp.device.memory.describe(address)));
  }
  return bytes == 0 ? Box{} : Box{bytes, {{address, bytes}}, {0}};
}

// Reductions may overlap one another.
Box checkedBox(Warp& warp, int lane, const GlobalSide& side, Use use) {
  Box box = side.tensor ? boxOfTensor(warp, lane, side, use != Use::Read) : boxOfBytes(warp, lane, side);
  GlobalMemory& memory = warp.device.memory;
  // A map that the kernel has built may lead to an address from a table.
  const bool isBuilt = side.tensor && warp.device.builtMaps.has(warp.addressOf(side.address, lane));
  for (const Span& span : box.spans) {
    const bool writes = use != Use::Read;
    if (!isBuilt || memory.allows(span.address, span.bytes, writes) ||
        !memory.allowsElsewhere(span.address, span.bytes, writes))
      warp.locateGlobal(lane, span.address, span.bytes, writes);
    const int store = memory.unfinishedAt(span.address, span.bytes);
    if (store < 0 || (use == Use::Update && warp.program.code[store].role == Instruction::Role::BulkReduction))
      continue;
    warp.failAfterTmaStore(lane, span.address, store);
  }
  countSpans(box.spans, warp);
  return box;
}

// The access of an asynchronous unit, which is over at this time of its agent.
Access ofUnit(Access issue, Use use, Agent agent, uint32_t time) {
  issue.use = use;
  issue.agent = agent;
  issue.time = time;
  return issue;
}

// Notes the accesses to global memory: to the map, if there is one, and to the spans.
void touchSpans(Warp& warp, const GlobalSide& side, const Box& box, const Access& access) {
  if (side.tensor) warp.device.builtMaps.noteCopy(warp, warp.addressOf(side.address, access.lane), access);
  if (!warp.device.options.checkGlobalRaces) return;
  for (const Span& span : box.spans) {
    for (uint64_t done = 0; done < span.bytes;) {
      const auto bytes = int(std::bit_floor(std::min<uint64_t>(span.bytes - done, kChunkBytes)));
      warp.touchGlobal(span.address + done, bytes, access);
      done += bytes;
    }
  }
}

// Where the 16 bytes from `offset` of the box lie. The swizzle moves them within their row of the box.
Place chunkOf(const Place& start, const Box& box, uint32_t offset) {
  return start + (uint64_t(swizzled(uint32_t(start.address) + offset, box.swizzleBytes)) - start.address);
}

Place claimShared(Warp& warp, Space space, uint64_t address, const Box& box, const Access& access) {
  const Place start = warp.locate(access.lane, space, address, int(box.bytes), access.use, box.alignment);
  for (uint32_t offset = 0; offset < box.bytes; offset += kChunkBytes)
    warp.touch(chunkOf(start, box, offset), kChunkBytes, access);
  return start;
}

// Calls `visit` with the shared bytes, the global bytes and their count, in pieces of at most 16.
template <class Visit>
void forEachPiece(const Place& start, const Box& box, Visit visit) {
  for (size_t i = 0; i < box.spans.size(); ++i) {
    const Span& span = box.spans[i];
    for (uint64_t done = 0; done < span.bytes; done += kChunkBytes) {
      visit(chunkOf(start, box, uint32_t(box.offsets[i] + done)).data,
            reinterpret_cast<std::byte*>(span.address + done), std::min<uint64_t>(span.bytes - done, kChunkBytes));
    }
  }
}

void rememberSource(Box& box) {
  for (const Span& span : box.spans) {
    const auto* first = reinterpret_cast<const std::byte*>(span.address);
    box.atIssue.insert(box.atIssue.end(), first, first + span.bytes);
  }
}

// This finds a writer that no clock knows: another cluster, or the host.
void checkSourceIsUnchanged(const Warp& warp, const Box& box, const Access& issue) {
  const std::byte* before = box.atIssue.data();
  for (const Span& span : box.spans) {
    if (std::memcmp(before, reinterpret_cast<const void*>(span.address), span.bytes) != 0) {
      warp.failAfterChange(issue.lane, span.address, issue.instruction);
    }
    before += span.bytes;
  }
}

void deliver(Warp& warp, const Place& start, const Box& box, MBarrier& barrier, Access access) {
  if (!box.atIssue.empty()) checkSourceIsUnchanged(warp, box, access);
  for (uint32_t offset = 0; offset < box.bytes; offset += sizeof box.fill)
    std::memcpy(start.data + offset, &box.fill, sizeof box.fill);
  forEachPiece(start, box,
               [](std::byte* shared, std::byte* global, size_t bytes) { std::memcpy(shared, global, bytes); });
  access = ofUnit(access, Use::Write, barrier.agent, barrier.time);
  for (uint32_t offset = 0; offset < box.bytes; offset += kChunkBytes)
    start.block->shadow.settle(start.address + offset, kChunkBytes, access);
  signal(warp.device, barrier, 0, -int64_t(box.bytes));
}

Action load(Decoder& d, Space space, GlobalSide side) {
  d.requireOne({"mbarrier::complete_tx::bytes"});
  const bool multicast = d.take("multicast::cluster"), hasPolicy = d.takeCacheHints();
  const Address to = d.address();
  side.takeAddress(d);
  side.takeSize(d);
  const Address barrierAddress = d.address();
  const Reg ranks = multicast ? d.source() : kSink;
  if (hasPolicy) d.source();
  return act([=](Warp& warp, Lanes lanes) {
    for (const int lane : EachLane{lanes}) {
      Box box = checkedBox(warp, lane, side, Use::Read);
      if (warp.device.options.checkGlobalRaces) rememberSource(box);
      Access access = warp.accessBy(lane, Use::Write, Via::Tma);
      access.time = kInFlight;
      const MBarrier* nearest = nullptr;
      for (const int rank : EachLane{multicast ? uint16_t(warp.value(ranks)[lane]) : Lanes(1)}) {
        const auto inRank = [&](const Address& address) {
          const uint64_t given = warp.addressOf(address, lane);
          return multicast ? (given & lowMask(kRankShift)) | uint64_t(rank) << kRankShift : given;
        };
        MBarrier& barrier = mbarrierAt(warp, lane, space, inRank(barrierAddress));
        const Place start = claimShared(warp, space, inRank(to), box, access);
        barrier.deliveries.push_back({access, [=, &warp, &barrier] { deliver(warp, start, box, barrier, access); }});
        if (!nearest || start.block == &warp.block) nearest = &barrier;
      }
      if (nearest) touchSpans(warp, side, box, ofUnit(access, Use::Read, nearest->agent, nearest->time));
      ++warp.device.changes;
    }
  });
}

void reduceInto(std::byte* global, const std::byte* shared, size_t bytes, AtomicOperation operation, Type type) {
  for (size_t offset = 0; offset < bytes; offset += type.bytes()) {
    uint64_t old = 0, operand = 0;
    std::memcpy(&old, global + offset, type.bytes());
    std::memcpy(&operand, shared + offset, type.bytes());
    const uint64_t result = applyAtomic(operation, {type}, old, operand);
    std::memcpy(global + offset, &result, type.bytes());
  }
}

Action store(Decoder& d, GlobalSide side, bool reduces) {
  d.requireOne({"bulk_group"});
  d.take("noftz");
  const bool hasPolicy = d.takeCacheHints();
  const AtomicOperation operation = reduces ? takeAtomicOperation(d) : AtomicOperation::Exchange;
  const Type statedType = reduces && !side.tensor ? d.valueType() : kB32;
  side.takeAddress(d);
  const Address from = d.address();
  side.takeSize(d);
  if (hasPolicy) d.source();
  if (reduces) d.setRole(Instruction::Role::BulkReduction);
  return act([=](Warp& warp, Lanes lanes) {
    for (const int lane : EachLane{lanes}) {
      const Use use = reduces ? Use::Update : Use::Write;
      Box box = checkedBox(warp, lane, side, use);
      LaneQueues& queues = warp.queuesOf(lane);
      if (!queues.storeAgents) queues.storeAgents = {warp.cluster.newAgent(), warp.cluster.newAgent()};
      const Access issue = warp.accessBy(lane, use, Via::Tma);
      const Access access = ofUnit(issue, Use::Read, queues.storeAgents->reader, queues.storeGroups + 1);
      touchSpans(warp, side, box, ofUnit(issue, use, queues.storeAgents->writer, access.time));
      const Place start = claimShared(warp, Space::Shared, warp.addressOf(from, lane), box, access);
      forEachPiece(start, box, [&](std::byte* shared, std::byte* global, size_t bytes) {
        if (reduces) return reduceInto(global, shared, bytes, operation, side.tensor ? box.type : statedType);
        std::memcpy(global, shared, bytes);
      });
      for (const Span& span : box.spans) warp.device.memory.markUnfinished(span.address, span.bytes, warp.pc);
      queues.stores.push_back({warp.pc, access.time, std::move(box.spans)});
      ++warp.device.changes;
    }
  });
}

Action copy(Decoder& d, bool reduces) {
  const GlobalSide side(d);
  const Space to = d.space(), from = d.space();
  if (to == Space::Global && from == Space::Shared) return store(d, side, reduces);
  d.require(!reduces && from == Space::Global && (to == Space::Shared || to == Space::ClusterShared),
            "the simulator copies only between global and shared memory");
  return load(d, to, side);
}

Action prefetch(Decoder& d) {
  GlobalSide side(d);
  d.ignore({"L2", "global"});
  side.takeAddress(d);
  side.takeSize(d);
  if (d.takeCacheHints()) d.source();
  return act([](Warp&, Lanes) {});
}

Action commit(Decoder&) {
  return act([](Warp& warp, Lanes lanes) {
    for (const int lane : EachLane{lanes}) ++warp.queuesOf(lane).storeGroups;
  });
}

Action waitForGroups(Decoder& d) {
  const bool onlyReads = d.take("read");
  const int64_t remaining = d.integer(0, INT32_MAX);
  return act([=](Warp& warp, Lanes lanes) {
    for (const int lane : EachLane{lanes}) {
      LaneQueues& queues = warp.queuesOf(lane);
      const auto done = uint32_t(std::max<int64_t>(queues.storeGroups - remaining, 0));
      queues.storeGroupsRead = std::max(queues.storeGroupsRead, done);
      if (!queues.storeAgents) continue;
      warp.known.raise(queues.storeAgents->reader, done);
      if (onlyReads) continue;
      warp.known.raise(queues.storeAgents->writer, done);
      std::erase_if(queues.stores, [&](const BulkStore& store) {
        if (store.group > done) return false;
        for (const Span& span : store.spans) warp.device.memory.markUnfinished(span.address, span.bytes, -1);
        return true;
      });
    }
  });
}

constexpr Rule kRules[] = {
    {"cp.async.bulk.commit_group", commit},
    {"cp.async.bulk.wait_group", waitForGroups},
    {"cp.async.bulk.prefetch", prefetch},
    {"cp.async.bulk", [](Decoder& d) { return copy(d, false); }},
    {"cp.reduce.async.bulk", [](Decoder& d) { return copy(d, true); }},
};

}  // namespace

Rules bulkCopyRules() { return kRules; }

}  // namespace tegula::sim
