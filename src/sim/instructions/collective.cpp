// Instructions in which the lanes of a warp exchange values. Only bar.warp.sync orders memory.
#include "sim/instructions/atomic_operation.h"
#include "sim/machine.h"

namespace tegula::sim {
namespace {

// Runs `body` for each set of lanes that name the same members, once all those are here.
template <class Body>
Action collective(Reg members, const Body& body) {
  return act([=](Warp& warp, Lanes lanes) {
    const uint64_t* masks = warp.value(members);
    Lanes everyone = 0;
    for (const int lane : EachLane{lanes}) {
      if ((masks[lane] >> lane & 1) == 0) warp.fail(lane, "the thread is not in its own member mask");
      everyone |= Lanes(masks[lane]);
    }
    if (!warp.gather(everyone)) return;
    while (lanes != 0) {
      const Lanes team = Lanes(masks[firstLane(lanes)]) & warp.running;
      if ((team & ~lanes) != 0)
        warp.fail(firstLane(team & ~lanes), "the thread is in the member mask but takes no part");
      body(warp, team);
      lanes &= ~team;
    }
  });
}

void broadcast(Warp& warp, Reg result, Lanes lanes, uint64_t value) {
  for (const int lane : EachLane{lanes}) warp.row(result)[lane] = value;
}

Action shuffle(Decoder& d) {
  enum { Up, Down, Butterfly, Index };
  const int mode = d.requireOne({"up", "down", "bfly", "idx"});
  const Type type = d.type();
  std::vector<Reg> results = d.results();
  results.resize(2, kSink);
  const Reg source = d.source(type), selector = d.source(), limits = d.source();
  return collective(d.source(), [=](Warp& warp, Lanes team) {
    Row values;
    std::copy_n(warp.value(source), kWarpSize, values.begin());
    for (const int lane : EachLane{team}) {
      const int b = int(warp.value(selector)[lane] & 31), c = int(warp.value(limits)[lane]), segment = c >> 8 & 31;
      const int first = lane & segment, bound = first | (c & 31 & ~segment);
      int from = mode == Up          ? lane - b
                 : mode == Down      ? lane + b
                 : mode == Butterfly ? lane ^ b
                                     : first | (b & ~segment);
      const bool inRange = mode == Up ? from >= bound : from <= bound;
      if (!inRange) from = lane;
      warp.row(results[0])[lane] = (team >> from & 1) != 0 ? values[from] : kPoison;
      warp.row(results[1])[lane] = inRange;
    }
  });
}

Action vote(Decoder& d) {
  const int mode = d.requireOne({"all", "any", "uni", "ballot"});
  d.type();
  const Reg result = d.result();
  const Condition condition = d.condition();
  return collective(d.source(), [=](Warp& warp, Lanes team) {
    const Lanes ayes = warp.holds(condition) & team;
    const Lanes outcomes[] = {ayes == team, ayes != 0, ayes == team || ayes == 0, ayes};
    broadcast(warp, result, team, outcomes[mode]);
  });
}

Action match(Decoder& d) {
  const bool all = d.requireOne({"any", "all"}) == 1;
  d.requireOne({"sync"});
  const Type type = d.type();
  std::vector<Reg> results = d.results();
  results.resize(2, kSink);
  const Reg source = d.source(type);
  return collective(d.source(), [=](Warp& warp, Lanes team) {
    Row values;
    std::copy_n(warp.value(source), kWarpSize, values.begin());
    for (const int lane : EachLane{team}) {
      Lanes alike = 0;
      for (const int other : EachLane{team}) alike |= Lanes(type.extend(values[other] ^ values[lane]) == 0) << other;
      warp.row(results[0])[lane] = !all || alike == team ? alike : 0;
      warp.row(results[1])[lane] = alike == team;
    }
  });
}

Action reduce(Decoder& d) {
  const AtomicOperation operation = takeAtomicOperation(d);
  const FloatMode mode{d.type()};
  d.require(!mode.type.isFloat(), "it takes integers");
  const Reg result = d.result(), source = d.source();
  return collective(d.source(), [=](Warp& warp, Lanes team) {
    uint64_t total = warp.value(source)[firstLane(team)];
    for (const int lane : EachLane{team & (team - 1)})
      total = applyAtomic(operation, mode, total, warp.value(source)[lane]);
    broadcast(warp, result, team, total);
  });
}

Action elect(Decoder& d) {
  const std::vector<Reg> results = d.results(2);
  return collective(d.source(), [=](Warp& warp, Lanes team) {
    broadcast(warp, results[0], team, firstLane(team));
    broadcast(warp, results[1], team, 0);
    warp.row(results[1])[firstLane(team)] = 1;
  });
}

Action activeMask(Decoder& d) {
  d.type();
  return act([result = d.result()](Warp& warp, Lanes lanes) { broadcast(warp, result, lanes, lanes); });
}

Action syncWarp(Decoder& d) {
  return collective(d.source(), [](Warp& warp, Lanes) { warp.syncLanes(); });
}

constexpr Rule kRules[] = {
    {"shfl.sync", shuffle},      {"vote.sync", vote},   {"match", match},
    {"redux.sync", reduce},      {"elect.sync", elect}, {"activemask", activeMask},
    {"bar.warp.sync", syncWarp},
};

}  // namespace

Rules collectiveRules() { return kRules; }

}  // namespace tegula::sim
