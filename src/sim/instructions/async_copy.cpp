// cp.async. A copy moves its bytes only when it is waited for, and until then nothing may touch its destination.
#include <algorithm>
#include <cstring>

#include "sim/instructions/mbarrier.h"
#include "sim/traffic.h"

namespace tegula::sim {
namespace {

template <class IsDue>
void finishCopies(Warp& warp, int lane, IsDue isDue) {
  std::vector<AsyncCopy>& copies = warp.queuesOf(lane).copies;
  auto copy = copies.begin();
  for (; copy != copies.end() && isDue(*copy); ++copy) {
    if (warp.device.options.checkGlobalRaces &&
        !std::equal(copy->from, copy->from + copy->sourceBytes, copy->atIssue.begin())) {
      warp.failAfterChange(lane, reinterpret_cast<uintptr_t>(copy->from), copy->instruction);
    }
    std::fill(std::copy_n(copy->from, copy->sourceBytes, copy->to.data), copy->to.data + copy->bytes, std::byte(0));
    Access access = warp.accessBy(lane, Use::Write, Via::AsyncCopy);
    access.instruction = copy->instruction;
    access.time = copy->arrivalTime.value_or(access.time);
    access.needsNoFence = warp.device.options.allowUnfencedCopies;
    copy->to.block->shadow.settle(copy->to.address, copy->bytes, access);
    ++warp.device.changes;
  }
  copies.erase(copies.begin(), copy);
}

// Only the bytes that are read need to exist.
Place locateSource(Warp& warp, int lane, uint64_t address, int bytes, int sourceBytes) {
  const Place from = warp.locate(lane, Space::Global, address, sourceBytes, Use::Read, bytes);
  const int step = sourceBytes == bytes ? bytes : 1;
  for (int offset = 0; offset < sourceBytes; offset += step)
    warp.touch(from + offset, step, warp.accessBy(lane, Use::Read));
  return from;
}

Action issue(Decoder& d) {
  const bool onlyL2 = d.requireOne({"ca", "cg"}) == 1, hasPolicy = d.takeCacheHints();
  d.require(d.space() == Space::Shared && d.space() == Space::Global, "it copies from .global to .shared");
  const Address to = d.address(), from = d.address();
  const int bytes = int(d.integer(onlyL2 ? 16 : 4, 16));
  d.require(isPowerOfTwo(bytes), "it copies 4, 8 or 16 bytes");
  const bool limited = d.operandsLeft() > size_t(hasPolicy), byPredicate = limited && d.peek().bits == 1;
  const Condition ignores = byPredicate ? d.condition() : Condition{d.constant(0), false};
  const Reg limit = limited && !byPredicate ? d.source() : d.constant(bytes);
  if (hasPolicy) d.source();
  return act([=](Warp& warp, Lanes lanes) {
    const Lanes ignoring = warp.holds(ignores);
    Traffic traffic(bytes);
    for (const int lane : EachLane{lanes}) {
      const uint32_t sourceBytes = (ignoring >> lane & 1) != 0 ? 0 : uint32_t(warp.value(limit)[lane]);
      if (sourceBytes > bytes) warp.fail(lane, format("a copy of $0 bytes cannot read $1", bytes, sourceBytes));
      Place source{Space::Local};
      if (sourceBytes > 0) source = locateSource(warp, lane, warp.addressOf(from, lane), bytes, int(sourceBytes));
      const Place place = warp.locate(lane, Space::Shared, warp.addressOf(to, lane), bytes, Use::Write);
      Access access = warp.accessBy(lane, Use::Write, Via::AsyncCopy);
      access.time = kInFlight;
      warp.touch(place, bytes, access);
      LaneQueues& queues = warp.queuesOf(lane);
      queues.copies.push_back(
          {place, source.data, bytes, int(sourceBytes), warp.pc, queues.copyGroups, queues.copiesIssued++});
      std::copy_n(source.data, sourceBytes, queues.copies.back().atIssue.begin());
      traffic.add(lane, source);
      traffic.add(lane, place);
    }
    traffic.count(warp);
  });
}

Action commit(Decoder&) {
  return act([](Warp& warp, Lanes lanes) {
    for (const int lane : EachLane{lanes}) ++warp.queuesOf(lane).copyGroups;
  });
}

Action waitForGroups(Decoder& d, bool commitsFirst) {
  const int64_t remaining = commitsFirst ? 0 : d.integer(0, INT32_MAX);
  return act([=](Warp& warp, Lanes lanes) {
    for (const int lane : EachLane{lanes}) {
      const uint32_t groups = warp.queuesOf(lane).copyGroups += commitsFirst;
      finishCopies(warp, lane, [&](const AsyncCopy& copy) { return copy.group + remaining < groups; });
    }
  });
}

Action arriveWhenDone(Decoder& d) {
  const bool counted = d.take("noinc");
  const Space space = d.space();
  d.type();
  const Address address = d.address();
  return act([=](Warp& warp, Lanes lanes) {
    for (const int lane : EachLane{lanes}) {
      MBarrier& barrier = mbarrierAt(warp, lane, space, warp.addressOf(address, lane));
      if (!counted) ++barrier.pending;
      // The arrival tells of the copies so far, but of nothing that the warp goes on to do while they are on their way.
      for (AsyncCopy& copy : warp.queuesOf(lane).copies) copy.arrivalTime = copy.arrivalTime.value_or(warp.time);
      VectorClock covered;
      warp.release(covered);
      const auto finish = [&warp, &barrier, lane, covered, pc = warp.pc, issued = warp.queuesOf(lane).copiesIssued] {
        finishCopies(warp, lane, [&](const AsyncCopy& copy) { return copy.serial < issued; });
        barrier.gathering.join(covered);
        if (!signal(warp.device, barrier, 1, 0))
          warp.failAt(pc, lane, "too many arrivals: the mbarrier expects no more");
      };
      barrier.deliveries.push_back({warp.accessBy(lane, Use::Write, Via::AsyncCopy), finish});
      ++warp.device.changes;
    }
  });
}

constexpr Rule kRules[] = {
    {"cp.async.commit_group", commit},
    {"cp.async.wait_group", [](Decoder& d) { return waitForGroups(d, false); }},
    {"cp.async.wait_all", [](Decoder& d) { return waitForGroups(d, true); }},
    {"cp.async.mbarrier.arrive", arriveWhenDone},
    {"cp.async", issue},
};

}  // namespace

Rules asyncCopyRules() { return kRules; }

}  // namespace tegula::sim
