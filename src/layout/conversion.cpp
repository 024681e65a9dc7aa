#include "layout/conversion.h"

#include <algorithm>
#include <limits>

#include "layout/span.h"
#include "support/bits.h"

namespace tegula {
namespace {

constexpr int kBankBits = 3;  // eight chunks of 16 bytes fill the banks
constexpr int kBarrierCost = 24;
constexpr int kShuffleCost = 3;
constexpr int kRoundBytes = 32 * 1024;  // more would start to limit how many blocks share a multiprocessor
constexpr int kNever = std::numeric_limits<int>::max();

Bases operator+(Bases first, const Bases& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The first `count` of `candidates` that are independent.
Bases independent(const Bases& candidates, size_t count) {
  Span span;
  Bases chosen;
  for (const uint32_t candidate : candidates) {
    if (chosen.size() < count && span.add(candidate)) chosen.push_back(candidate);
  }
  return chosen;
}

// Completes `row` to a layout in which neither side has a bank conflict: no step from one line of 128 bytes to
// another may be a step between the lanes of one phase, on either side.
Layout avoidConflicts(const Bases& row, const Layout& from, const Layout& to, int bytes, Transfer write) {
  const Bases rest = bitsOf(lowMask(indexBits(from)) & ~maskOf(row));
  const Layout plain{.offsets = row + rest};
  auto phaseOf = [&](const Layout& side, Transfer transfer) {
    Bases steps = planSharedAccess(side, plain, bytes, transfer).threadOffsets;
    for (uint32_t& step : steps) step = xorOf(plain.offsets, step / bytes) & ~maskOf(row);
    return independent(steps + rest, kBankBits);
  };
  const Bases banks = phaseOf(from, write);
  Span written(banks), read(phaseOf(to, Transfer::Read));

  Bases candidates = rest, lines;
  for (const uint32_t bit : rest) {
    for (const uint32_t bank : banks) candidates.push_back(bit ^ bank);
  }
  for (const uint32_t line : candidates) {
    if (written.contains(line) || read.contains(line)) continue;
    written.add(line);
    read.add(line);
    lines.push_back(line);
  }
  return {.offsets = row + banks + lines};
}

// The ways to begin a row of 16 bytes that let one side, or both, use a wide instruction.
std::vector<Bases> promisingRows(const Layout& from, const Layout& to, int bytes) {
  const Bases common = bitsOf(maskOf(from.regs) & maskOf(to.regs));
  std::vector<Bases> rows;
  for (const Layout* side : {&from, &to}) {
    const Bases& lanes = side->lanes;
    rows.push_back(common + side->regs + lanes);
    if (bytes <= 4) rows.push_back(independent(common + side->regs, log2Ceil(4 / bytes)) + lanes);
    if (bytes == 2) rows.push_back({lanes[2], lanes[3], lanes[4]});
  }
  const Bases all = bitsOf(lowMask(indexBits(from)));
  for (Bases& row : rows) row = independent(row + all, log2Ceil(16 / bytes));
  return rows;
}

// A register of the result may come from several registers of the source, depending on the thread. A bit that swaps
// places with a lane's takes a selection on each side. For any other, both are shuffled, and the thread keeps one.
int costWithinWarps(const Layout& from, const Layout& to, int bytes) {
  for (size_t i = 0; i < from.warps.size(); ++i) {
    if (from.warps[i] != 0 && from.warps[i] != to.warps[i]) return kNever;
  }
  bool shuffles = false;
  for (size_t i = 0; i < from.lanes.size(); ++i) shuffles |= from.lanes[i] != 0 && from.lanes[i] != to.lanes[i];
  const int swaps = std::min(std::popcount(maskOf(from.regs) & maskOf(to.lanes)),
                             std::popcount(maskOf(to.regs) & maskOf(from.lanes)));
  const int unswapped = std::popcount(maskOf(from.regs) & ~maskOf(to.regs)) - swaps;
  const int64_t candidates = int64_t(to.registerCount()) << unswapped;
  return int(std::min<int64_t>(candidates * ceilDiv(bytes, 4) * (shuffles ? kShuffleCost + 2 * swaps : 1), kNever));
}

}  // namespace

Conversion planExchange(const Layout& from, const Layout& to, int elementBytes, Transfer write) {
  Conversion best{Conversion::Kind::ThroughShared, kNever};
  best.scratchBytes = elementBytes << indexBits(from);
  std::vector<Bases> tried;
  for (const Bases& row : promisingRows(from, to, elementBytes)) {
    if (std::ranges::count(tried, row) != 0) continue;
    tried.push_back(row);
    const Layout shared = avoidConflicts(row, from, to, elementBytes, write);
    const int cost = planSharedAccess(from, shared, elementBytes, write).cost + kBarrierCost +
                     planSharedAccess(to, shared, elementBytes, Transfer::Read).cost;
    if (cost >= best.cost) continue;
    best.cost = cost;
    best.shared = shared;
  }
  return best;
}

Conversion planConversion(const Layout& from, const Layout& to, int elementBytes, Transfer write) {
  if (from == to) return {};
  const int bits = indexBits(from);
  uint32_t roundMask = 0;
  Bases common = bitsOf(maskOf(from.regs) & maskOf(to.regs) & ~uint32_t(16 / elementBytes - 1));
  for (; !common.empty() && elementBytes << (bits - std::popcount(roundMask)) > kRoundBytes; common.pop_back()) {
    roundMask |= common.back();
  }
  const IndexMap toRound = IndexMap::dropping(bits, roundMask);
  Conversion shared = planExchange(mapped(from, toRound), mapped(to, toRound), elementBytes, write);
  shared.roundMask = roundMask;
  shared.cost <<= std::popcount(roundMask);

  const int withinWarps = costWithinWarps(from, to, elementBytes);
  return withinWarps <= shared.cost ? Conversion{Conversion::Kind::WithinWarps, withinWarps} : shared;
}

}  // namespace tegula
