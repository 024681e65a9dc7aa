// What the printer and the parser must agree on. docs/ir.md describes the text.
#pragma once

#include "ir/ir.h"

namespace tegula {

inline constexpr int kTextVersion = 1;

// The result types that the text may leave out, because the operands tell them.
std::optional<Types> impliedTypes(Opcode opcode, const Values& operands);

// Of names. Bytes above ASCII count, since Python's identifiers may hold them.
bool isNameLetter(char letter);

// A constant as a number that reads back to the same bits; where there is none, as the bits in hexadecimal.
std::string constantText(const Type& type, uint64_t bits);
std::optional<uint64_t> constantFromText(const Type& type, std::string_view text);

}  // namespace tegula
