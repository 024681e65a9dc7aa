#include "schedule/grid/deal.h"

namespace tegula {
namespace {

constexpr int kGoldenShare = 49, kGoldenWhole = 128;  // 0.382

Count choose(Count condition, Count a, Count b) {
  return {a.builder, a.builder.select(condition.value, a.value, b.value)};
}
Count half(Count n) { return n.apply(Opcode::Shr, n.number(1)); }
Count parity(Count n) { return n.apply(Opcode::And, n.number(1)); }

// `index` counted from the far end, where `when` is odd.
Count mirrored(Count index, Count size, Count when) {
  const Count one = index.number(1), last = size - one, isOdd = parity(when).apply(Opcode::Eq, one);
  return choose(isOdd, last - index, index);
}

// 0, size - 1, 1, size - 2, ... Odd groups go backward, so that the middles of two groups of an odd size make a pair.
Count folded(Count index, Count size, Count group) {
  const Count step = mirrored(index, size, group);
  return mirrored(half(step), size, step);
}

// The pair that a block takes for its nth time.
Count pairOf(Count block, Count nth, Count blocks, Count ranks) {
  const Count golden = ranks * ranks.number(kGoldenShare), stride = golden / ranks.number(kGoldenWhole);
  const Count shifted = block - nth * ((blocks + stride) % ranks) % blocks;
  const Count wrapped = shifted.apply(Opcode::Min, shifted + blocks);
  return nth * blocks + wrapped;
}

}  // namespace

// Each statement has at most one operand with ops of its own, since C++ leaves open which of two comes first.
Place placeOfTurn(Count turn, Count programs, Count blocks, Count ranks, SortedEnd end) {
  const Count one = turn.number(1), two = turn.number(2), lastTurn = programs - one;
  const Count round = turn / blocks, roundStart = round * blocks, block = turn - roundStart;

  // The groups from `firstSorted` on are sorted together. The early rounds take `gap` programs from their middle.
  const Count byRounds = blocks * turn.number(end.rounds);
  const Count byGroups = ranks * turn.number(end.groups);
  const Count kept = byRounds.apply(Opcode::Max, byGroups).apply(Opcode::Min, lastTurn), twoRounds = blocks * two;
  const Count paired = (lastTurn - kept) / twoRounds * twoRounds;
  const Count firstSorted = paired / ranks, gap = paired - firstSorted * ranks, gapStart = half(programs - paired);
  const Count sortedGroups = programs / ranks - firstSorted;

  const Count pair = pairOf(block, half(round), blocks, ranks), side = parity(round), item = pair * two + side;
  const Count group = item / ranks, isInGap = group.apply(Opcode::Eq, firstSorted), size = choose(isInGap, gap, ranks);
  const Count rank = folded(item - group * ranks, size, group);

  // The last round may be short, so it goes forward.
  const Count late = mirrored(block, blocks, lastTurn / blocks - round) + roundStart - paired;
  const Count lateBeyondGap = late + gap, isBeforeGap = late.apply(Opcode::Lt, gapStart);
  const Count lateSorted = choose(isBeforeGap, late, lateBeyondGap), isLate = paired.apply(Opcode::Le, turn);
  const Count sorted = choose(isLate, lateSorted, gapStart + rank), isSorted = isLate.apply(Opcode::Or, isInGap);
  const Count sortedRank = sorted / sortedGroups, sortedGroup = sorted - sortedRank * sortedGroups + firstSorted;
  return {choose(isSorted, sortedGroup, group), choose(isSorted, sortedRank, rank)};
}

}  // namespace tegula
