// What ops.def and attributes.def say of each op.
#pragma once

#include <initializer_list>
#include <limits>
#include <span>

#include "ir/attributes.h"

namespace tegula {

enum class Opcode : uint8_t {
#define OP(name, ...) name,
#include "ir/ops.def"
#undef OP
};

enum Trait : unsigned {
  None = 0,
  Pure = 1 << 0,         // no effect: may be moved, merged and removed
  Elementwise = 1 << 1,  // each element of the results depends on that element of the operands
  Rearranges = 1 << 2,   // each element of the results is some element of the operands
  Commutes = 1 << 3,
  Reads = 1 << 4,   // global memory, through a pointer operand
  Writes = 1 << 5,  // likewise
  Orders = 1 << 6,  // no access to memory may move across it, and it is never removed
  Control = 1 << 7,
  Scheduled = 1 << 8,
  Composite = 1 << 9,  // stands for several ops, into which the first passes expand it
};

// The names of operands, as in `loop.operand(arg::stop)`. One name serves every op that has such an operand.
namespace arg {
// clang-format off
enum class Name : uint8_t {
  pointer, offset, mask, fill, value, expected,  // of accesses
  a, b, acc,                                     // of dots
  condition, ifTrue, ifFalse,
  source, index,
  start, stop, step,
  buffer, ring,
  initial, coordinates, geometry, scales,  // each is the first of several
};
// clang-format on
using enum Name;
}  // namespace arg

// What an integer, or each of a list, or a text may be.
struct Allowed {
  int64_t least = std::numeric_limits<int64_t>::min(), most = std::numeric_limits<int64_t>::max();
  std::string_view choices;  // between commas; empty for any
};

struct AttrInfo {
  std::string_view text;
  AttrKind kind;
};

// One op's use of an attribute.
struct AttrRule {
  AttrName name;
  Allowed allowed;
  bool isRequired = false;
};

struct OpInfo {
  std::string_view text, signature;
  unsigned traits;
  std::initializer_list<arg::Name> operands;
  std::initializer_list<AttrRule> attributes, scheduled;
};

std::span<const OpInfo> opTable();  // indexed by Opcode
const AttrInfo& infoOf(AttrName name);

// Null if the op has no attribute of this text.
const AttrRule* ruleFor(Opcode opcode, std::string_view text);

std::string toText(Opcode opcode);
std::string toText(AttrName name);

}  // namespace tegula
