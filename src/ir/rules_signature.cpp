// Reads the signatures of ir/ops.def, and holds ops to them.
#include <algorithm>
#include <array>

#include "ir/rules.h"

namespace tegula {
namespace {

constexpr std::string_view kLetters = "TNIBFW";

struct Slot {
  bool isPointer = false, isOptional = false;
  char letter = 0;  // 0: just `dtype`
  DType dtype = DType::I1;
};

struct Signature {
  std::vector<Slot> operands, results;
};

Slot slotFrom(std::string_view word) {
  Slot slot{word.starts_with('*'), word.ends_with('?')};
  word = word.substr(slot.isPointer, word.size() - slot.isPointer - slot.isOptional);
  if (word.size() == 1) slot.letter = word[0];
  slot.dtype = dtypeNamed(word).value_or(DType::I1);
  return slot;
}

Signature signatureFrom(std::string_view text) {
  Signature signature;
  std::vector<Slot>* side = &signature.operands;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find_first_of(", "));
    text.remove_prefix(std::min(text.size(), word.size() + 1));
    if (word == "->") {
      side = &signature.results;
    } else if (!word.empty()) {
      side->push_back(slotFrom(word));
    }
  }
  return signature;
}

const Signature& signatureOf(Opcode opcode) {
  static const std::vector<Signature> signatures = [] {
    std::vector<Signature> all;
    for (const OpInfo& info : opTable()) all.push_back(signatureFrom(info.signature));
    return all;
  }();
  return signatures[int(opcode)];
}

struct Element {
  DType dtype;
  bool isPointer;
  bool operator==(const Element&) const = default;
};

bool admits(char letter, Element element) {
  const DType dtype = element.dtype;
  if (element.isPointer) return letter == 'T';
  switch (letter) {
    case 'N': return dtype != DType::I1 && !isFloat8(dtype);
    case 'I': return isInteger(dtype) && dtype != DType::I1;
    case 'B': return isInteger(dtype);
    case 'F': return isFloat(dtype) && !isFloat8(dtype);
    case 'W': return dtype == DType::F32 || dtype == DType::F64;
    default: return true;
  }
}

using Bindings = std::array<std::optional<Element>, kLetters.size()>;

bool matches(const Slot& slot, const Type& type, Bindings& bindings) {
  if (slot.isPointer && !type.isPointer) return false;
  const Element element{type.dtype, type.isPointer && !slot.isPointer};
  if (slot.letter == 0) return element == Element{slot.dtype, false};
  std::optional<Element>& bound = bindings.at(kLetters.find(slot.letter));
  if (!bound) bound = element;
  return bound == element && admits(slot.letter, element);
}

bool matches(const std::vector<Slot>& slots, const Values& values, Bindings& bindings) {
  if (values.size() > slots.size() || (values.size() < slots.size() && !slots[values.size()].isOptional)) return false;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!matches(slots[i], values[i]->type, bindings)) return false;
  }
  return true;
}

}  // namespace

void checkSignature(const Op& op) {
  const Signature& signature = signatureOf(op.opcode);
  Bindings bindings;
  if (!matches(signature.operands, op.operands(), bindings) || !matches(signature.results, op.results(), bindings)) {
    require(op, false, format("the signature '$0'", opTable()[int(op.opcode)].signature));
  }
  if (op.hasAny(Elementwise | Scheduled)) return;
  const auto isScalar = [](const Value* value) { return value->type.isScalar(); };
  require(op, std::ranges::all_of(op.operands(), isScalar) && std::ranges::all_of(op.results(), isScalar), "scalars");
}

}  // namespace tegula
