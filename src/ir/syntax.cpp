#include "ir/syntax.h"

#include <charconv>
#include <cmath>

#include "support/bits.h"

namespace tegula {
namespace {

template <class Number, class... Base>
std::optional<Number> read(std::string_view text, Base... base) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base...);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

std::string floatText(DType dtype, double value) {
  char digits[32];
  const std::string text = dtype == DType::F32
                               ? std::string(digits, std::to_chars(digits, digits + sizeof digits, float(value)).ptr)
                               : toText(value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

}  // namespace

std::optional<Types> impliedTypes(Opcode opcode, const Values& operands) {
  if (opcode == Opcode::While) return typesOf(operands);
  if (opcode == Opcode::For && operands.size() >= 3) return typesOf(std::span(operands).subspan(3));
  if (opcode == Opcode::Select && operands.size() == 3) return Types{operands[1]->type};
  const OpInfo& info = opTable()[int(opcode)];
  const bool isArithmetic = (info.traits & Pure) != 0 && (info.traits & Elementwise) != 0 && !info.signature.empty();
  if (!isArithmetic || operands.empty()) return std::nullopt;
  const Type& first = operands[0]->type;
  return Types{info.signature.ends_with("-> Mask") ? first.withDType(DType::I1) : first};
}

bool isNameLetter(char letter) {
  const bool isAlphabetic = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
  return isAlphabetic || (letter >= '0' && letter <= '9') || letter == '_' || letter == '.' || (letter & 0x80) != 0;
}

std::string constantText(const Type& type, uint64_t bits) {
  std::string text = toText(bits);
  if (isSigned(type.dtype)) text = toText(signExtend(bits, bitWidth(type.dtype)));
  if (isFloat(type.dtype)) text = floatText(type.dtype, floatValue(type.dtype, bits));
  return !type.isPointer && constantFromText(type, text) == bits ? text : "0x" + toHex(bits);
}

std::optional<uint64_t> constantFromText(const Type& type, std::string_view text) {
  const int width = type.isPointer ? 64 : bitWidth(type.dtype);
  const bool isHex = text.starts_with("0x");
  if (!isHex && !type.isPointer && isFloat(type.dtype)) {
    const auto value = read<double>(text);
    return value ? std::optional(floatBits(type.dtype, *value)) : std::nullopt;
  }
  if (!isHex && !type.isPointer && isSigned(type.dtype)) {
    const auto value = read<int64_t>(text);
    if (!value || signExtend(*value, width) != *value) return std::nullopt;
    return *value & lowMask(width);
  }
  const auto bits = isHex ? read<uint64_t>(text.substr(2), 16) : read<uint64_t>(text);
  return bits && *bits <= lowMask(width) ? bits : std::nullopt;
}

}  // namespace tegula
