// Which attributes each op has.
#include <algorithm>

#include "ir/rules.h"

namespace tegula {
namespace {

using enum Attr::Kind;
using enum Opcode;

struct AttrRule {
  Opcode opcode;
  std::string_view name;
  Attr::Kind kind;
  bool isRequired = false;
  std::string_view choices;  // of a text, between commas; empty for any
};

constexpr bool kRequired = true, kOptional = false;
constexpr std::string_view kOrders = "relaxed, acquire, release, acq_rel", kScopes = "cta, gpu, sys";

constexpr AttrRule kAttrRules[] = {
    {Const, "bits", Integer, kRequired},
    {Arange, "start", Integer, kRequired},
    {ProgramId, "axis", Integer, kRequired},
    {NumPrograms, "axis", Integer, kRequired},
    {Permute, "order", List, kRequired},
    {Slice, "axis", Integer, kRequired},
    {Slice, "start", Integer, kRequired},
    {Slice, "step", Integer, kRequired},
    {Concat, "axis", Integer, kRequired},
    {Min, "propagate_nan", Integer},
    {Max, "propagate_nan", Integer},
    {Round, "mode", Text, kRequired, "even, zero, down, up"},
    {DivFast, "flush", Integer},
    {SqrtFast, "flush", Integer},
    {RsqrtFast, "flush", Integer},
    {Exp2Fast, "flush", Integer},
    {Log2Fast, "flush", Integer},
    {Cast, "toward_zero", Integer},
    {Hint, "multiple_of", List},
    {Hint, "contiguous", List},
    {Hint, "constant", List},
    {Hint, "non_negative", Integer},
    {Load, "cache", Text, kOptional, "ca, cg, cv"},
    {Load, "evict", Text, kOptional, "first, last"},
    {Load, "volatile", Integer},
    {Load, "descriptor", Integer},
    {Store, "descriptor", Integer},
    {Store, "cache", Text, kOptional, "wb, cg, cs, wt"},
    {Store, "evict", Text, kOptional, "first, last"},
    {Atomic, "kind", Text, kRequired, "add, xchg, min, max, and, or, xor"},
    {Atomic, "order", Text, kRequired, kOrders},
    {Atomic, "scope", Text, kRequired, kScopes},
    {Atomic, "descriptor", Integer},
    {AtomicCas, "order", Text, kRequired, kOrders},
    {AtomicCas, "scope", Text, kRequired, kScopes},
    {Dot, "tf32", Integer},
    {Reduce, "axis", Integer, kRequired},
    {Scan, "axis", Integer, kRequired},
    {Scan, "reverse", Integer},
    {Gather, "axis", Integer, kRequired},
    {For, "down", Integer},
    {For, "stages", Integer},
    {For, "unroll", Integer},
    {Print, "prefix", Text, kRequired},
    {Print, "hex", Integer},
    {Assert, "message", Text, kRequired},
    {Asm, "text", Text, kRequired},
    {Asm, "constraints", Text, kRequired},
    {Asm, "pack", Integer, kRequired},
    {Asm, "pure", Integer},
    {Asm, "declarations", Text},
    {Libdevice, "symbol", Text, kRequired},
};

void checkAttribute(const Op& op, const Attr& attr, const AttrRule& rule) {
  constexpr const char* kKinds[] = {"an integer", "a text", "a list"};
  if (attr.kind != rule.kind) {
    throw UserError(op.loc, "attribute '$0' of '$1' must be $2", attr.name, op.opcode, kKinds[int(rule.kind)]);
  }
  if (!rule.choices.empty() && format(", $0,", rule.choices).find(format(", $0,", attr.text)) == std::string::npos) {
    throw UserError(op.loc, "attribute '$0' of '$1' must be one of $2, not '$3'", attr.name, op.opcode, rule.choices,
                    attr.text);
  }
}

}  // namespace

void checkAttributes(const Op& op, bool isScheduled) {
  for (const AttrRule& rule : kAttrRules) {
    if (rule.opcode == op.opcode && rule.isRequired && !op.hasAttr(rule.name)) {
      throw UserError(op.loc, "'$0' lacks its attribute '$1'", op.opcode, rule.name);
    }
  }
  for (const Attr& attr : op.attrs()) {
    const AttrRule* rule = std::ranges::find_if(
        kAttrRules, [&](const AttrRule& known) { return known.opcode == op.opcode && known.name == attr.name; });
    if (rule != std::end(kAttrRules)) {
      checkAttribute(op, attr, *rule);
    } else if (!isScheduled) {
      throw UserError(op.loc, "'$0' has no attribute '$1'", op.opcode, attr.name);
    }
  }
}

}  // namespace tegula
