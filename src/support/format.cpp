#include "support/format.h"

#include <charconv>

namespace tegula {

std::string toText(double number) {
  char digits[32];
  return {digits, std::to_chars(digits, digits + sizeof digits, number).ptr};
}

std::string toHex(uint64_t bits, int digits) {
  std::string text;
  for (; bits != 0 || digits > 0; bits >>= 4, --digits) text.insert(text.begin(), "0123456789ABCDEF"[bits & 15]);
  return text;
}

std::string formatTexts(std::string_view pattern, std::initializer_list<std::string> arguments) {
  std::string text;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const char next = pattern[i] == '$' && i + 1 < pattern.size() ? pattern[i + 1] : '\0';
    if (next >= '0' && next <= '9' && size_t(next - '0') < arguments.size()) {
      text += arguments.begin()[next - '0'];
      ++i;
    } else {
      text += pattern[i];
      if (next == '$') ++i;
    }
  }
  return text;
}

}  // namespace tegula
