#include "sim/lexer.h"

#include <algorithm>
#include <charconv>

#include "sim/program.h"

namespace tegula::sim {
namespace {

constexpr uint64_t kLargestCount = 1 << 28;

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$'; }

}  // namespace

Lexer::Lexer(std::string_view text) : text_(text) { token_ = scan(); }

void Lexer::skipBlanks() {
  while (position_ < text_.size()) {
    const std::string_view rest = text_.substr(position_);
    size_t length = 1;
    if (rest.starts_with("//")) {
      length = std::min(rest.find('\n'), rest.size());
    } else if (rest.starts_with("/*")) {
      if (rest.find("*/", 2) == rest.npos) failToRead(line_, "this comment never ends");
      length = rest.find("*/", 2) + 2;
    } else if (uint8_t(rest[0]) > ' ') {
      return;
    }
    line_ += int(std::count(rest.begin(), rest.begin() + length, '\n'));
    position_ += length;
  }
}

Token Lexer::scan() {
  skipBlanks();
  if (position_ == text_.size()) return {Token::Kind::End, {}, line_};
  const size_t start = position_++;
  const auto at = [&](size_t index) { return index < text_.size() ? text_[index] : '\0'; };
  const auto inWord = [&] { return isLetter(at(position_)) || isDigit(at(position_)); };
  const char first = text_[start];
  Token::Kind kind = Token::Kind::Symbol;
  if (isLetter(first) || first == '%') {
    kind = Token::Kind::Name;
    while (inWord()) ++position_;
  } else if (first == '.') {
    kind = Token::Kind::Dotted;
    while (inWord() || (at(position_) == ':' && at(position_ + 1) == ':')) position_ += inWord() ? 1 : 2;
  } else if (isDigit(first)) {
    kind = Token::Kind::Number;
    const bool decimal = !isLetter(at(position_)) || first != '0';
    const auto inExponent = [&] {
      return decimal && (at(position_ - 1) | ' ') == 'e' && (at(position_) == '-' || at(position_) == '+');
    };
    while (inWord() || at(position_) == '.' || inExponent()) ++position_;
  } else if (first == '"') {
    kind = Token::Kind::String;
    for (; at(position_) != '"'; position_ += at(position_) == '\\' ? 2 : 1) {
      if (at(position_) == '\n' || position_ >= text_.size()) failToRead(line_, "this string never ends");
    }
    ++position_;
  } else if (uint8_t(first) >= 0x80) {
    failToRead(line_, "only strings and comments may hold characters beyond ASCII");
  }
  return {kind, text_.substr(start, position_ - start), line_};
}

Token Lexer::next() {
  if (at(Token::Kind::End)) failToRead(line_, "the text ends too early");
  const Token token = token_;
  token_ = scan();
  return token;
}

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) failExpecting(format("`$0`", text));
}

std::string_view Lexer::name() {
  if (!at(Token::Kind::Name)) failExpecting("a name");
  return next().text;
}

std::string Lexer::string() {
  if (!at(Token::Kind::String)) failExpecting("a string");
  const std::string_view quoted = next().text;
  std::string text;
  for (size_t i = 1; i + 1 < quoted.size(); ++i) text += quoted[quoted[i] == '\\' ? ++i : i];
  return text;
}

uint64_t Lexer::integer() {
  if (!at(Token::Kind::Number)) failExpecting("an integer");
  std::string_view digits = token_.text;
  if (digits.ends_with('U')) digits.remove_suffix(1);
  int base = 10;
  if (digits.size() > 1 && digits[0] == '0') {
    base = (digits[1] | ' ') == 'x' ? 16 : (digits[1] | ' ') == 'b' ? 2 : 8;
    digits.remove_prefix(base == 8 ? 1 : 2);
  }
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
  if (error != std::errc() || end != digits.data() + digits.size()) failExpecting("an integer");
  next();
  return value;
}

int Lexer::count() {
  const int line = token_.line;
  const uint64_t value = integer();
  if (value > kLargestCount) failToRead(line, format("$0 is too large here", value));
  return int(value);
}

void Lexer::skipLine(int line) {
  while (!at(Token::Kind::End) && token_.line == line) next();
}

void Lexer::fail(std::string_view message) const { failToRead(token_.line, message); }

void Lexer::failExpecting(std::string_view what) const {
  const std::string found = at(Token::Kind::End) ? "the end of the text" : format("`$0`", token_.text);
  fail(format("expected $0, not $1", what, found));
}

}  // namespace tegula::sim
