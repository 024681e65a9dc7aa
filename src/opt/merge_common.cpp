// Replaces a pure op by an earlier one that computes the same, in its own region or one around it.
#include <algorithm>
#include <unordered_set>

#include "ir/builder.h"
#include "opt/passes.h"

namespace tegula {
namespace {

struct Hash {
  size_t operator()(const Op* op) const {
    uint64_t hash = uint64_t(op->opcode) + 256 * uint64_t(op->type().dtype);
    const auto mix = [&](uint64_t word) { hash = (hash ^ hash >> 29 ^ word) * 0x9E3779B97F4A7C15; };
    for (const int64_t extent : op->type().shape) mix(extent);
    for (const Attr& attr : op->attrs()) mix(attr.integer);
    if (op->hasAll(Commutes)) {
      mix(std::min(op->operand(0)->id(), op->operand(1)->id()));
      mix(std::max(op->operand(0)->id(), op->operand(1)->id()));
    } else {
      for (const Value* operand : op->operands()) mix(operand->id());
    }
    return hash;
  }
};

// `twins` maps the values of one block to those of the other.
bool areAlike(const Block& a, const Block& b, ValueMap& twins);

bool haveAlikeRegions(const Op& a, const Op& b, ValueMap& twins) {
  return std::ranges::equal(a.regions(), b.regions(),
                            [&](const Block* x, const Block* y) { return areAlike(*x, *y, twins); });
}

bool areAlike(const Block& a, const Block& b, ValueMap& twins) {
  const auto pair = [&](Value* x, Value* y) {
    twins.set(x, y);
    return x->type == y->type;
  };
  return std::ranges::equal(a.arguments(), b.arguments(), pair) &&
         std::ranges::equal(a.ops(), b.ops(), [&](const Op* x, const Op* y) {
           return x->opcode == y->opcode && x->attrs() == y->attrs() && twins(x->operands()) == y->operands() &&
                  haveAlikeRegions(*x, *y, twins) && std::ranges::equal(x->results(), y->results(), pair);
         });
}

struct Same {
  bool operator()(const Op* a, const Op* b) const {
    if (a->opcode != b->opcode || a->type() != b->type() || a->attrs() != b->attrs()) return false;
    if (ValueMap twins; !haveAlikeRegions(*a, *b, twins)) return false;
    return a->operands() == b->operands() ||
           (a->hasAll(Commutes) && a->operand(0) == b->operand(1) && a->operand(1) == b->operand(0));
  }
};

using Available = std::unordered_set<const Op*, Hash, Same>;

void mergeIn(Block& block, Available& available) {
  std::vector<const Op*> added;
  for (Op* op : block.ops()) {
    for (Block* region : op->regions()) {
      Available none;  // the region of a reduce, scan or map keeps to itself
      mergeIn(*region, op->hasAll(Control) ? available : none);
    }
    if (!op->hasAll(Pure) || op->results().empty()) continue;
    if (const auto [earlier, isNew] = available.insert(op); isNew) {
      added.push_back(op);
    } else {
      op->replaceWith((*earlier)->results());
    }
  }
  if (!block.parent()) return;
  for (const Op* op : added) available.erase(op);
}

}  // namespace

void mergeCommon(Function& function) {
  Available available(function.valueCount());
  mergeIn(function.body(), available);
}

}  // namespace tegula
