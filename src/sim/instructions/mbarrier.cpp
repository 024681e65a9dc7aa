#include "sim/instructions/mbarrier.h"

namespace tegula::sim {
namespace {

constexpr int kBytes = 8;
constexpr uint32_t kLargestCount = (1 << 20) - 1;

// The modifiers that all mbarrier instructions share.
struct Form {
  Space space;
  bool relaxed;

  explicit Form(Decoder& d) : space(d.space()), relaxed(d.take("relaxed")) {
    d.ignore({"release", "acquire", "cta", "cluster", "b64"});
  }
};

Place locateBarrier(Warp& warp, int lane, Space space, uint64_t address, Use use) {
  const Place place = warp.locate(lane, space, address, kBytes, use);
  if (place.space != Space::Shared) warp.fail(lane, "an mbarrier must lie in shared memory");
  return place;
}

uint32_t countOf(Warp& warp, int lane, Reg reg, uint32_t least) {
  const auto count = uint32_t(warp.value(reg)[lane]);
  if (count < least || count > kLargestCount) {
    warp.fail(lane, format("an mbarrier counts from $0 to 2^20 - 1, not $1", least, count));
  }
  return count;
}

Action initialize(Decoder& d, bool valid) {
  const Form form(d);
  const Address address = d.address();
  const Reg count = valid ? d.source() : kSink;
  return act([=](Warp& warp, Lanes lanes) {
    for (const int lane : EachLane{lanes}) {
      const Place place = locateBarrier(warp, lane, form.space, warp.addressOf(address, lane), Use::Write);
      warp.touch(place, kBytes, warp.accessBy(lane, Use::Write, Via::MBarrier));
      const auto [found, added] = place.block->mbarriers.try_emplace(uint32_t(place.address));
      MBarrier& barrier = found->second;
      if (!barrier.deliveries.empty()) {
        warp.fail(lane,
                  format("the mbarrier has yet to be signalled by $0", warp.describe(barrier.deliveries[0].issue)));
      }
      const int64_t arrivals = valid ? countOf(warp, lane, count, 1) : 0;
      barrier = {added ? warp.cluster.newAgent() : barrier.agent, barrier.time + 1, 0, arrivals, arrivals, 0, valid};
      ++warp.device.changes;
    }
  });
}

Action arrive(Decoder& d, bool drops) {
  const Form form(d);
  const bool expectsBytes = d.take("expect_tx");
  d.take("noComplete");
  const Reg state = d.result();
  const Address address = d.address();
  const Reg bytes = expectsBytes ? d.source() : d.constant(0);
  const Reg count = !expectsBytes && d.operandsLeft() > 0 ? d.source() : d.constant(1);
  return act([=](Warp& warp, Lanes lanes) {
    for (const int lane : EachLane{lanes}) {
      MBarrier& barrier = mbarrierAt(warp, lane, form.space, warp.addressOf(address, lane));
      Block* owner = locateBarrier(warp, lane, form.space, warp.addressOf(address, lane), Use::Read).block;
      if (owner != &warp.block && !form.relaxed)
        owner->arrivalsOfPeers[warp.number] = warp.accessBy(lane, Use::Update, Via::MBarrier);
      form.relaxed ? barrier.gathering.join(warp.fenced) : warp.release(barrier.gathering);
      const uint32_t phase = barrier.phase, arrivals = countOf(warp, lane, count, 1);
      if (drops) barrier.expected -= arrivals;
      if (!signal(warp.device, barrier, arrivals, countOf(warp, lane, bytes, 0))) {
        warp.fail(lane, format("too many arrivals: this phase of the mbarrier expects only $0 more", barrier.pending),
                  "check the count that it was initialized with, and that the phase before is known to be over");
      }
      warp.row(state)[lane] = phase;
    }
  });
}

Action countBytes(Decoder& d, int sign) {
  const Form form(d);
  const Address address = d.address();
  const Reg bytes = d.source();
  return act([=](Warp& warp, Lanes lanes) {
    for (const int lane : EachLane{lanes}) {
      MBarrier& barrier = mbarrierAt(warp, lane, form.space, warp.addressOf(address, lane));
      signal(warp.device, barrier, 0, sign * int64_t(countOf(warp, lane, bytes, 0)));
    }
  });
}

// Finishes only as many asynchronous operations as it takes.
bool awaitPhase(MBarrier& barrier, uint64_t parity) {
  const auto isOver = [&] { return (barrier.phase & 1) != (parity & 1); };
  while (!isOver() && !barrier.deliveries.empty()) {
    const MBarrier::Delivery delivery = std::move(barrier.deliveries.front());
    barrier.deliveries.erase(barrier.deliveries.begin());
    delivery.finish();
  }
  return isOver();
}

// The state that an arrival returns is its phase, so it can be tested like a parity.
Action test(Decoder& d) {
  const Form form(d);
  d.take("parity");
  const Reg result = d.result();
  const Address address = d.address();
  const Reg parity = d.source();
  if (d.operandsLeft() > 0) d.source();
  return act([=](Warp& warp, Lanes lanes) {
    while (lanes != 0) {
      const uint64_t at = warp.addressOf(address, firstLane(lanes)), wanted = warp.value(parity)[firstLane(lanes)] & 1;
      Lanes alike = 0;
      for (const int lane : EachLane{lanes}) {
        alike |= Lanes(warp.addressOf(address, lane) == at && (warp.value(parity)[lane] & 1) == wanted) << lane;
      }
      MBarrier& barrier = mbarrierAt(warp, std::has_single_bit(alike) ? firstLane(alike) : kWholeWarp, form.space, at);
      const bool over = awaitPhase(barrier, wanted);
      if (over) {
        (form.relaxed ? warp.observed : warp.known).join(barrier.completed);
      } else {
        warp.yield(
            {"for phase $0 of the mbarrier at byte $1, which lacks $2 arrivals and $3 bytes",
             {barrier.phase, int64_t(at & lowMask(kRankShift)) - kSharedStart, barrier.pending, barrier.pendingBytes}});
      }
      for (const int lane : EachLane{alike}) warp.row(result)[lane] = over;
      lanes &= ~alike;
    }
  });
}

constexpr Rule kRules[] = {
    {"mbarrier.init", [](Decoder& d) { return initialize(d, true); }},
    {"mbarrier.inval", [](Decoder& d) { return initialize(d, false); }},
    {"mbarrier.arrive", [](Decoder& d) { return arrive(d, false); }},
    {"mbarrier.arrive_drop", [](Decoder& d) { return arrive(d, true); }},
    {"mbarrier.expect_tx", [](Decoder& d) { return countBytes(d, 1); }},
    {"mbarrier.complete_tx", [](Decoder& d) { return countBytes(d, -1); }},
    {"mbarrier.try_wait", test},
    {"mbarrier.test_wait", test},
};

}  // namespace

Rules mbarrierRules() { return kRules; }

MBarrier& mbarrierAt(Warp& warp, int lane, Space space, uint64_t address) {
  const Place place = locateBarrier(warp, lane, space, address, Use::Read);
  const auto found = place.block->mbarriers.find(uint32_t(place.address));
  if (found == place.block->mbarriers.end() || !found->second.valid ||
      place.block->shadow.lastWrite(place.address).via != Via::MBarrier) {
    warp.fail(lane,
              format("there is no initialized mbarrier at byte $0 of shared memory", place.address - kSharedStart),
              "initialize it, then synchronize all who use it");
  }
  warp.touch(place, kBytes, warp.accessBy(lane, Use::Read, Via::MBarrier));
  return found->second;
}

bool signal(Device& device, MBarrier& barrier, int64_t arrivals, int64_t expectedBytes) {
  if (arrivals > barrier.pending) return false;
  ++device.changes;
  barrier.pending -= arrivals;
  barrier.pendingBytes += expectedBytes;
  if (barrier.pending != 0 || barrier.pendingBytes != 0) return true;
  barrier.gathering.raise(barrier.agent, barrier.time++);
  barrier.completed = barrier.gathering;
  barrier.pending = barrier.expected;
  ++barrier.phase;
  return true;
}

}  // namespace tegula::sim
