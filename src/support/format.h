// Text formatting with one out-of-line implementation, so that callers compile quickly.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace tegula {

// A type becomes printable by declaring `toText` in its own namespace.
inline std::string toText(std::string_view text) { return std::string(text); }
inline std::string toText(const char* text) { return text; }
inline std::string toText(char letter) { return {letter}; }
std::string toText(double number);
std::string toText(std::integral auto number) { return std::to_string(number); }

std::string toHex(uint64_t bits, int digits = 1);

std::string formatTexts(std::string_view pattern, std::initializer_list<std::string> arguments);

// Replaces $0 to $9 by the arguments, and $$ by $.
template <class... Arguments>
std::string format(std::string_view pattern, const Arguments&... arguments) {
  return formatTexts(pattern, {toText(arguments)...});
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += toText(item);
    first = false;
  }
  return text;
}

}  // namespace tegula
