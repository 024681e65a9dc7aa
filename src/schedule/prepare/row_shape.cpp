#include "schedule/prepare/row_shape.h"

#include <algorithm>

#include "analysis/tile_forms.h"
#include "schedule/common/queries.h"
#include "target/target.h"

namespace tegula {
namespace {

constexpr int kMostSteps = 1000;  // bounds the walks over shared expressions

bool isWideInteger(const Type& type) { return !type.isPointer && isInteger(type.dtype) && bitWidth(type.dtype) >= 32; }
bool isParameter(const Value* value) { return !value->def() && !value->block()->parent(); }

// Such a cast keeps the low bits.
bool isResize(const Op& op) {
  return op.is(Opcode::Cast) && isWideInteger(op.type()) && isWideInteger(op.operand(0)->type);
}

// Accesses that start at one place in their vectors, if the pairs of parameters are alike.
struct Group {
  Residue start;
  std::vector<std::pair<Value*, Value*>> alike;
  std::vector<Op*> accesses;
};

// What all programs share comes from a cache, and a narrow store costs more than a narrow load.
std::tuple<bool, size_t, int64_t> claimToLead(const Group& group) {
  Values pointers;
  for (const Op* access : group.accesses) pointers.push_back(access->operand(arg::pointer));
  const bool isOwn = std::ranges::count(dependenciesOf(pointers), Opcode::ProgramId, &Op::opcode) != 0;
  return {isOwn, group.accesses.size(), std::ranges::count(group.accesses, Opcode::Store, &Op::opcode)};
}

class RowFinder {
 public:
  RowFinder(int64_t extent, int width, const Alignment& alignment)
      : extent_(extent), width_(width), alignment_(alignment) {}

  RowShape run(const std::vector<Op*>& accesses) {
    const Group row = std::ranges::max(groupsOf(accesses), {}, claimToLead);
    shape_.start = row.start;
    shape_.alike = row.alike;
    for (Op* access : accesses) {
      if (std::ranges::count(row.accesses, access) == 0) shape_.strays.push_back(access);
    }
    for (const Op* access : row.accesses) {
      requireRun(access->operand(arg::pointer));
      if (Value* mask = access->optionalOperand(access->is(Opcode::Load) ? 1 : 2)) addMask(mask);
    }
    return shape_;
  }

 private:
  std::vector<Group> groupsOf(const std::vector<Op*>& accesses) {
    std::vector<Group> groups;
    for (Op* access : accesses) {
      const Residue start = residueOf(access->operand(arg::pointer), width_);
      auto group = std::ranges::find_if(groups, [&](const Group& known) {
        shape_.alike = known.alike;
        return agree(known.start, start, width_);
      });
      if (group == groups.end()) {
        group = groups.insert(group, {start});
      } else {
        group->alike = shape_.alike;
      }
      group->accesses.push_back(access);
    }
    return groups;
  }

  void step() {
    if (++steps_ > kMostSteps) throw Obstacle{"the addresses are too involved"};
  }

  bool isUniform(const Value* tile) const { return alignment_.along(tile, 0).constant == extent_; }

  // Of a scalar, or of the first element of a run.
  Residue residueOf(Value* value, int64_t modulus) {
    Residue sum;
    addTo(sum, value, false, modulus);
    return sum;
  }

  void addTo(Residue& sum, Value* value, bool isNegated, int64_t modulus) {
    step();
    const Type& type = value->type;
    const int64_t enough = type.isPointer ? vectorBytes(type.dtype, int(modulus)) : modulus;
    if (type.isScalar() && alignment_.along(value, 0).multipleOf >= enough) return;
    const Op* op = value->def();
    const auto is = [&](Opcode opcode) { return op && op->is(opcode); };
    if (is(Opcode::Arange) || (is(Opcode::Const) && !type.isPointer)) {
      const auto number = uint64_t(is(Opcode::Arange) ? op->get(attr::start) : *constantInteger(value));
      sum.constant += isNegated ? -number : number;
    } else if (is(Opcode::Splat) || is(Opcode::Hint) || (op && isResize(*op))) {
      addTo(sum, op->operand(0), isNegated, modulus);
    } else if (is(Opcode::AddPtr) || ((is(Opcode::Add) || is(Opcode::Sub)) && isWideInteger(type))) {
      addTo(sum, op->operand(0), isNegated, modulus);
      addTo(sum, op->operand(1), isNegated != is(Opcode::Sub), modulus);
    } else if (type.isScalar()) {
      sum.addends.push_back({value, isNegated});
    } else {
      throw Obstacle{"an index is not a range plus scalars"};
    }
  }

  // The tile rises by one, and nothing that it is made of wraps inside an aligned vector.
  void requireRun(Value* tile) {
    step();
    const Op* op = tile->def();
    if (op && op->is(Opcode::Arange)) return;
    if (op && op->is(Opcode::Hint)) return requireRun(op->operand(0));
    if (op && isResize(*op)) return requireUnbroken(op->operand(0));
    const bool isSum = op && (op->is(Opcode::AddPtr) || op->is(Opcode::Add) || op->is(Opcode::Sub));
    if (isSum && op->operand(1)->definedBy(Opcode::Splat)) return requireRun(op->operand(0));
    if (!isSum || op->is(Opcode::Sub) || !op->operand(0)->definedBy(Opcode::Splat))
      throw Obstacle{"an index is not a range plus scalars"};
    const bool widens = op->is(Opcode::AddPtr) && bitWidth(op->operand(arg::offset)->type.dtype) < 64;
    widens ? requireUnbroken(op->operand(1)) : requireRun(op->operand(1));
  }

  // An integer wraps at a multiple of all our moduli: so before the tile, or else between two vectors.
  void requireUnbroken(Value* tile) {
    requireRun(tile);
    if (!agree(residueOf(tile, extent_), {}, extent_) && !agree(shape_.start, residueOf(tile, width_), width_))
      throw Obstacle{"an index may wrap inside a vector"};
  }

  void addMask(Value* mask) {
    step();
    if (isUniform(mask)) return;
    const Op* op = mask->def();
    if (op && op->is(Opcode::And)) {
      for (Value* part : op->operands()) addMask(part);
      return;
    }
    if (!op || !(op->is(Opcode::Lt) || op->is(Opcode::Le)) || !op->operand(1)->definedBy(Opcode::Splat))
      throw Obstacle{"a mask is more than an upper bound"};
    requireUnbroken(op->operand(0));
    Residue end = residueOf(op->operand(1), extent_);
    addTo(end, op->operand(0), true, extent_);
    end.constant += op->is(Opcode::Le) ? 1 : 0;
    if (hasEnd_ && !agree(shape_.end, end, extent_)) throw Obstacle{"the masks may end at different places"};
    if (!hasEnd_) shape_.end = std::move(end);
    hasEnd_ = true;
  }

  bool agree(const Residue& a, Residue b, int64_t modulus) {
    if ((a.constant - b.constant) % modulus != 0 || a.addends.size() != b.addends.size()) return false;
    for (const Residue::Addend& addend : a.addends) {
      const auto matching = [&](bool mayGuard) {
        return std::ranges::find_if(b.addends, [&](const Residue::Addend& other) {
          return other.isNegated == addend.isNegated && areAlike(addend.value, other.value, mayGuard);
        });
      };
      auto match = matching(false);
      if (match == b.addends.end() && modulus == width_) match = matching(true);
      if (match == b.addends.end()) return false;
      b.addends.erase(match);
    }
    return true;
  }

  // As `row * x_stride` and `row * y_stride` are, under a guard on the strides.
  bool areAlike(Value* a, Value* b, bool mayGuard) {
    step();
    if (a == b || !mayGuard) return a == b;
    if (isParameter(a) && isParameter(b) && a->type == b->type && (a->type.isPointer || isWideInteger(a->type))) {
      shape_.alike.emplace_back(a, b);
      return true;
    }
    const Op *first = a->def(), *second = b->def();
    if (!first || !second || first->opcode != second->opcode) return false;
    if (isResize(*first) && isResize(*second)) return areAlike(first->operand(0), second->operand(0), true);
    if (!first->is(Opcode::Mul)) return false;
    for (const size_t i : {0, 1}) {
      for (const size_t j : {0, 1}) {
        if (first->operand(i) == second->operand(j))
          return areAlike(first->operand(1 - i), second->operand(1 - j), true);
      }
    }
    return false;
  }

  const int64_t extent_;
  const int width_;
  const Alignment& alignment_;
  RowShape shape_;
  bool hasEnd_ = false;
  int steps_ = 0;
};

}  // namespace

int vectorBytes(DType dtype, int width) { return std::min(width * byteSize(dtype), kWidestBytes); }

RowShape describeRows(const std::vector<Op*>& accesses, int width, const Alignment& alignment) {
  return RowFinder(accesses[0]->operand(arg::pointer)->type.size(), width, alignment).run(accesses);
}

}  // namespace tegula
