// Computes addresses a second time, in 64 bits throughout, and compares.
//
//   %o = mul %row, %stride : i32            %wide = mul (cast %row), (cast %stride) : i64
//   %p = addptr %X, %o               =>     %exact = addptr %X, %wide
//   load %p, %mask                          assert %p == %exact or not %mask
//
// Only sums, products and left shifts are followed, so a hash may wrap before its remainder is taken. What wraps and
// comes back, or is masked off, passes too.
#include "opt/check_offsets.h"

#include <algorithm>

#include "analysis/flow.h"
#include "ir/builder.h"
#include "opt/passes.h"

namespace tegula {
namespace {

constexpr const char* kMessage =
    "a 32-bit offset overflows in the address of this access; widen an index with .to(tl.int64) before it is "
    "multiplied "
    "or added";

bool isNarrow(const Type& type) { return !type.isPointer && type.dtype == DType::I32; }
bool isWide(const Type& type) { return type.isPointer || type.dtype == DType::I64 || type.dtype == DType::U64; }
Type widened(const Type& type) { return isNarrow(type) ? type.withDType(DType::I64) : type; }

// The values from which an overflow would pass into this one.
Values followed(const Value& value) {
  using enum Opcode;
  if (!isNarrow(value.type) && !isWide(value.type)) return {};
  if (Values sources = sourcesOf(value); !sources.empty() || !value.def()) return sources;
  const Op& op = *value.def();
  const bool keepsValue = (op.is(Cast) || op.is(Bitcast)) && isWide(value.type);
  const bool computes = op.is(Add) || op.is(Sub) || op.is(Mul) || op.is(Shl) || op.is(AddPtr) || op.is(Select);
  if (!keepsValue && !computes && !op.is(Hint) && !op.hasAll(Rearranges)) return {};
  Values operands = op.operands();
  std::erase_if(operands, [](const Value* operand) { return !isNarrow(operand->type) && !isWide(operand->type); });
  return operands;
}

// Marks what `next` reaches from `pending`.
template <class Next>
std::vector<bool> reach(const Function& function, Values pending, Next next) {
  std::vector<bool> isReached(function.valueCount());
  while (!pending.empty()) {
    Value* value = pending.back();
    pending.pop_back();
    if (isReached[value->id()]) continue;
    isReached[value->id()] = true;
    std::ranges::copy(next(*value), std::back_inserter(pending));
  }
  return isReached;
}

class Checker {
 public:
  Checker(Function& function, std::initializer_list<Opcode> suspects) : ops_(function.walk()) {
    Values overflowing, addresses;
    for (const Op* op : ops_) {
      if (op->hasAny(Reads | Writes)) addresses.push_back(op->operand(arg::pointer));
      if (std::ranges::count(suspects, op->opcode) != 0 && isNarrow(op->type())) overflowing.push_back(op->result());
    }
    if (overflowing.empty()) addresses.clear();
    std::vector<Values> followers(function.valueCount());
    const std::vector<bool> isInAddress = reach(function, addresses, [&](Value& value) {
      const Values sources = followed(value);
      for (const Value* source : sources) followers[source->id()].push_back(&value);
      return sources;
    });
    std::erase_if(overflowing, [&](const Value* value) { return !isInAddress[value->id()]; });
    mayDiffer_ = reach(function, overflowing, [&](const Value& value) { return followers[value.id()]; });
  }

  void run() {
    for (Op* op : ops_) {
      if (op->hasAny(Reads | Writes)) {
        if (mayDiffer(op->operand(0))) check(*op);
      } else if (op->is(Opcode::Yield)) {
        for (const auto& [original, exact] : yields_[op->parent()]) yieldExact(*op, original, exact);
      } else if (op->hasAll(Control)) {
        for (size_t i = 0, count = op->results().size(); i < count; ++i) passThrough(*op, i);
      } else if (std::ranges::any_of(op->results(), [&](const Value* result) { return mayDiffer(result); })) {
        repeat(*op);
      }
    }
  }

 private:
  bool mayDiffer(const Value* value) const { return mayDiffer_[value->id()]; }

  Value* exactly(Builder& builder, Value* value) const {
    return exact_.has(value) || !isNarrow(value->type) ? exact_(value) : builder.cast(value, DType::I64);
  }

  void repeat(Op& op) {
    Builder builder = Builder::after(op);
    Values operands;
    for (Value* operand : op.operands()) operands.push_back(exactly(builder, operand));
    Op& copy = builder.op(op.opcode, operands, {}, op.attrs());
    for (const Value* result : op.results()) exact_.set(result, copy.addResult(widened(result->type)));
  }

  void passThrough(Op& op, size_t index) {
    const Value* result = op.result(index);
    if (!isLoop(op)) {
      if (!mayDiffer(result)) return;
      exact_.set(result, op.addResult(widened(result->type)));
    } else {
      const Carried original{op, index};
      const Values arguments = original.arguments();
      if (!mayDiffer(result) && std::ranges::none_of(arguments, [&](const Value* each) { return mayDiffer(each); })) {
        return;
      }
      Builder builder = Builder::before(op);
      const Carried exact = addCarried(op, exactly(builder, original.initial()));
      exact_.set(result, exact.result());
      for (size_t i = 0; i < arguments.size(); ++i) exact_.set(arguments[i], exact.arguments()[i]);
    }
    yields_[&op].emplace_back(index, op.results().size() - 1);
  }

  void yieldExact(Op& yield, size_t original, size_t exact) const {
    const Op& parent = *yield.parent();
    if (parent.is(Opcode::While) && yield.block() == &parent.region(0)) return;
    Builder builder = Builder::before(yield);
    Value* value = exactly(builder, yield.operand(original));
    isLoop(parent) ? yield.setOperand(exact, value) : yield.addOperand(value);
  }

  void check(Op& access) const {
    Builder b = Builder::before(access);
    const auto bits = [&](Value* pointer) {
      return b.value(Opcode::Bitcast, {pointer}, {DType::U64, pointer->type.shape});
    };
    Value* address = bits(access.operand(arg::pointer));
    Value* isRight = b.binary(Opcode::Eq, address, bits(exact_(access.operand(arg::pointer))));
    const size_t index = access.is(Opcode::Load) ? 1 : access.is(Opcode::AtomicCas) ? 3 : 2;
    Value* mask = access.optionalOperand(index);
    Value* holds = mask ? b.select(mask, isRight, b.constant(isRight->type, 1)) : isRight;
    b.op(Opcode::Assert, {holds}, {}, {{attr::message, std::string(kMessage)}});
    // On a GPU, the thread that writes an element may be ahead of the one that checks it.
    if (!access.hasAll(Writes)) return;
    mask ? access.setOperand(index, b.binary(Opcode::And, mask, isRight)) : access.addOperand(isRight);
  }

  const std::vector<Op*> ops_;
  std::vector<bool> mayDiffer_;  // from its exact value, and is needed for an address; by id
  ValueMap exact_;
  std::unordered_map<const Op*, std::vector<std::pair<size_t, size_t>>> yields_;  // a result, and its exact one
};

}  // namespace

void checkOffsets(Function& function, std::initializer_list<Opcode> suspects) {
  expandDescriptors(function);
  Checker(function, suspects).run();
}

}  // namespace tegula
