// Barriers of blocks and clusters, fences, and the register budget.
#include <algorithm>

#include "sim/machine.h"

namespace tegula::sim {
namespace {

void releaseIfComplete(Block& block, Barrier& barrier) {
  if (barrier.arrived == 0 || barrier.arrived < (barrier.expected > 0 ? barrier.expected : block.runningWarps)) return;
  if (barrier.expected == 0) barrier.clock.join(block.exited);
  for (Warp* warp : barrier.waiting) {
    warp->known.join(barrier.clock);
    warp->atBarrier = Warp::AtBarrier::Released;
    warp->barrierVotes = barrier.votes;
    warp->barrierVoters = barrier.voters;
  }
  barrier = {};
}

void arrive(Warp& warp, Barrier& barrier, int expected, bool waits) {
  const int warpsInBlock = int(warp.cluster.warps.size() / warp.cluster.blocks.size());
  const auto threadsOf = [&](int warps) { return (warps > 0 ? warps : warpsInBlock) * kWarpSize; };
  if (barrier.arrived > 0 && threadsOf(barrier.expected) != threadsOf(expected)) {
    warp.fail(kWholeWarp, format("this barrier counts $0 threads, but those already at it count $1",
                                 threadsOf(expected), threadsOf(barrier.expected)));
  }
  barrier.expected = expected;
  ++barrier.arrived;
  warp.release(barrier.clock);
  if (waits) {
    warp.atBarrier = Warp::AtBarrier::Waiting;
    barrier.waiting.push_back(&warp);
  }
  releaseIfComplete(warp.block, barrier);
}

Action namedBarrier(Decoder& d) {
  d.ignore({"cta", "aligned"});
  const int kind = d.requireOne({"sync", "arrive", "red"});
  const bool waits = kind != 1, reduces = kind == 2;
  const int reduction = reduces ? d.requireOne({"popc", "and", "or"}) : 0;
  if (reduces) d.type();
  const Reg result = reduces ? d.result() : kSink, name = d.source();
  const Reg threads = d.operandsLeft() > size_t(reduces) ? d.source() : kSink;
  const Condition condition = reduces ? d.condition() : Condition{};
  return act([=](Warp& warp, Lanes lanes) {
    if (!warp.gatherAll(lanes)) return;
    const auto id = uint32_t(warp.value(name)[firstLane(lanes)]);
    const auto count = threads == kSink ? 0 : uint32_t(warp.value(threads)[firstLane(lanes)]);
    if (id >= kNamedBarriers) warp.fail(kWholeWarp, format("there is no barrier $0: a block has 0 to 15", id));
    if (count % kWarpSize != 0) warp.fail(kWholeWarp, format("a barrier counts whole warps, not $0 threads", count));
    Barrier& barrier = warp.block.barriers[id];
    if (warp.atBarrier == Warp::AtBarrier::No) {
      if (reduces) barrier.votes += std::popcount(warp.holds(condition) & lanes);
      barrier.voters += std::popcount(lanes);
      arrive(warp, barrier, int(count / kWarpSize), waits);
    }
    if (warp.atBarrier == Warp::AtBarrier::Waiting) {
      const int expected = barrier.expected > 0 ? barrier.expected : warp.block.runningWarps;
      return warp.stall({"for barrier $0, which $1 of $2 warps have reached", {id, barrier.arrived, expected}});
    }
    warp.atBarrier = Warp::AtBarrier::No;
    const int outcomes[] = {warp.barrierVotes, warp.barrierVotes == warp.barrierVoters, warp.barrierVotes > 0};
    if (reduces) warp.registers[result].fill(outcomes[reduction]);
  });
}

void endClusterPhaseIfComplete(Cluster& cluster) {
  const auto isAwaited = [&](const Warp& warp) {
    return warp.running != 0 && warp.clusterPhase != cluster.barrierPhase;
  };
  if (std::any_of(cluster.warps.begin(), cluster.warps.end(), isAwaited)) return;
  ++cluster.barrierPhase;
  cluster.barrierCompleted = cluster.barrierGathering;
}

Action arriveInCluster(Decoder& d) {
  const bool relaxed = d.take("relaxed");
  d.ignore({"release", "aligned"});
  return act([=](Warp& warp, Lanes lanes) {
    if (!warp.gatherAll(lanes)) return;
    if (warp.clusterPhase) warp.fail(kWholeWarp, "the warp arrives at the cluster's barrier twice without waiting");
    warp.clusterPhase = warp.cluster.barrierPhase;
    relaxed ? warp.cluster.barrierGathering.join(warp.fenced) : warp.release(warp.cluster.barrierGathering);
    endClusterPhaseIfComplete(warp.cluster);
  });
}

Action waitInCluster(Decoder& d) {
  d.ignore({"acquire", "aligned"});
  return act([](Warp& warp, Lanes lanes) {
    if (!warp.gatherAll(lanes)) return;
    if (!warp.clusterPhase) warp.fail(kWholeWarp, "the warp waits at the cluster's barrier without having arrived");
    if (warp.clusterPhase == warp.cluster.barrierPhase) return warp.stall({"for the cluster's barrier"});
    warp.clusterPhase.reset();
    warp.known.join(warp.cluster.barrierCompleted);
  });
}

Action fenceAsyncProxy(Decoder& d) {
  const Space space = d.space();
  return act([=](Warp& warp, Lanes) {
    for (const Memory memory : {Memory::Shared, Memory::Global}) {
      if (space != Space::Generic && (space == Space::Global) != (memory == Memory::Global)) continue;
      for (const Warp& other : warp.cluster.warps) {
        warp.known.raise(fencedAgentOf(other.agent(), memory), warp.known[other.agent()]);
      }
      warp.known.raise(fencedAgentOf(warp.agent(), memory), warp.time);
    }
    ++warp.time;
  });
}

Action fence(Decoder& d) {
  const bool reachesOtherClusters = d.requireOne({"cta", "cluster", "gpu", "gl", "sys"}) > 1;
  d.ignore({"sc", "acq_rel", "acquire", "release", "mbarrier_init"});
  return act([=](Warp& warp, Lanes) {
    warp.known.join(warp.observed);
    if (reachesOtherClusters && warp.device.options.checkGlobalRaces) warp.noteAcquire();
    warp.release(warp.fenced);
  });
}

Action setRegisterBudget(Decoder& d) {
  const bool raises = d.requireOne({"dec", "inc"}) == 1;
  d.ignore({"sync", "aligned", "u32"});
  const int count = int(d.integer(24, 256));
  d.require(count % 8 == 0, "the count must be a multiple of 8");
  return act([=](Warp& warp, Lanes lanes) {
    if (!warp.gatherAll(lanes) || warp.registerBudget == 0) return;  // without launch bounds, ptxas drops it too
    const int more = count - warp.registerBudget;
    if (raises ? more < 0 : more > 0) {
      warp.fail(kWholeWarp, format("setmaxnreg.$0 cannot take a thread from $1 registers to $2", raises ? "inc" : "dec",
                                   warp.registerBudget, count));
    }
    if (more > warp.block.spareRegisters) {
      return warp.stall({"for $0 more registers a thread, with $1 to spare: the register budget is overdrawn",
                         {more, warp.block.spareRegisters}});
    }
    warp.block.spareRegisters -= more;
    warp.registerBudget = count;
  });
}

constexpr Rule kRules[] = {
    {"barrier.cluster.arrive", arriveInCluster},
    {"barrier.cluster.wait", waitInCluster},
    {"barrier", namedBarrier},
    {"bar", namedBarrier},
    {"fence.proxy.async", fenceAsyncProxy},
    {"fence", fence},
    {"membar", fence},
    {"setmaxnreg", setRegisterBudget},
};

}  // namespace

Rules barrierRules() { return kRules; }

void reviewBarriers(Block& block) {
  for (Barrier& barrier : block.barriers) releaseIfComplete(block, barrier);
  endClusterPhaseIfComplete(*block.cluster);
}

}  // namespace tegula::sim
