// A fixed deal of uneven programs to the blocks of a persistent kernel, under which all blocks end at about one time.
//
// The programs form groups, such as attention's heads. Each group has one program of each rank, and rank 0 is the
// longest. In each round, every block runs one program.
//
// - The early rounds go in twos. A block takes the longest and the shortest program of a group, or the second from
//   either end, and so on. If lengths fall evenly, all such pairs are equally long, and few groups are in L2 at once.
// - If they do not, a block that always got the same pair would fall behind. So its pair moves on by the golden section
//   of a group from one time to the next, whatever the number of blocks.
// - The last rounds take what is left of the last groups, longest first, back and forth over the blocks.
#pragma once

#include "ir/builder.h"

namespace tegula {

// A scalar u32 of the kernel, so that arithmetic on it reads as such.
struct Count {
  Builder& builder;
  Value* value;

  Count apply(Opcode opcode, Count other) const { return {builder, builder.binary(opcode, value, other.value)}; }
  Count number(int64_t n) const { return {builder, builder.integer(DType::U32, n)}; }

  Count operator+(Count other) const { return apply(Opcode::Add, other); }
  Count operator-(Count other) const { return apply(Opcode::Sub, other); }
  Count operator*(Count other) const { return apply(Opcode::Mul, other); }
  Count operator/(Count other) const { return apply(Opcode::Div, other); }
  Count operator%(Count other) const { return apply(Opcode::Rem, other); }
};

struct Place {
  Count group, rank;
};

// How many rounds and how many groups are sorted at the end, at least. More end more evenly, and take more of L2.
struct SortedEnd {
  int rounds, groups;
};

// The program for turn `round * blocks + block`. Each of the turns below `programs` gets another, if that is a multiple
// of `ranks` and below 2^31.
Place placeOfTurn(Count turn, Count programs, Count blocks, Count ranks, SortedEnd end);

}  // namespace tegula
