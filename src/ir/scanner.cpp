#include "ir/scanner.h"

#include <algorithm>
#include <charconv>

#include "ir/syntax.h"

namespace tegula {

bool Scanner::atLetter() const { return !atEnd() && isNameLetter(text_[position_]) && !atDigit(); }

bool Scanner::accept(char mark) {
  if (!at(mark)) return false;
  take(1);
  return true;
}

bool Scanner::acceptWord(std::string_view word) {
  if (text_.substr(position_, nameLength()) != word) return false;
  take(word.size());
  return true;
}

void Scanner::expect(char mark) {
  if (!accept(mark)) fail(format("expected '$0'", mark));
}

void Scanner::expectWord(std::string_view word) {
  if (!acceptWord(word)) fail(format("expected '$0'", word));
}

std::string_view Scanner::name() {
  const size_t length = nameLength();
  if (length == 0) fail("expected a name");
  return take(length);
}

std::string_view Scanner::number() {
  size_t end = position_;
  while (end < text_.size() && (isNameLetter(text_[end]) || text_[end] == '-' || text_[end] == '+')) ++end;
  if (end == position_) fail("expected a number");
  return take(end - position_);
}

int64_t Scanner::integer(int64_t least, int64_t most) {
  int64_t value = 0;
  const char* first = text_.data() + position_;
  const auto [end, error] = std::from_chars(first, text_.data() + text_.size(), value);
  if (end == first) fail("expected an integer");
  take(end - first);
  if (error != std::errc() || value < least || value > most) reject(format("expected from $0 to $1", least, most));
  return value;
}

std::string Scanner::quoted() {
  if (!at('"')) fail("expected a quoted text");
  const std::string_view rest = text_.substr(position_, text_.find('\n', position_) - position_);
  std::string text;
  for (size_t i = 1; i < rest.size(); ++i) {
    if (rest[i] == '"') {
      take(i + 1);
      return text;
    }
    if (rest[i] != '\\' || i + 1 == rest.size()) {
      text += rest[i];
    } else if (const char escape = rest[++i]; escape == 'n' || escape == '"' || escape == '\\') {
      text += escape == 'n' ? '\n' : escape;
    } else {
      const std::string_view digits = rest.substr(i + 1, 2);
      uint8_t byte = 0;
      const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr;
      if (escape != 'x' || end - digits.data() != 2) fail(R"(the escapes in a text are \n, \", \\ and \xFF)");
      text += char(byte);
      i += 2;
    }
  }
  fail("this text has no closing quote");
}

void Scanner::endLine() {
  if (!atEnd() && !at('\n')) fail("expected the end of the line");
  skipBlankLines();
}

void Scanner::skipBlankLines() {
  while (at('\n')) {
    lineStart_ = ++position_;
    ++line_;
    skipBlanks();
  }
}

void Scanner::fail(std::string_view message) const {
  throw UserError(locate(int(position_ - lineStart_) + 1, std::max(int(nameLength()), 1)), "$0", message);
}

void Scanner::reject(std::string_view message) const {
  throw UserError(locate(int(lastStart_ - lineStart_) + 1, int(lastLength_)), "$0", message);
}

size_t Scanner::nameLength() const {
  size_t end = position_;
  while (end < text_.size() && isNameLetter(text_[end])) ++end;
  return end - position_;
}

std::string_view Scanner::take(size_t length) {
  lastStart_ = position_;
  lastLength_ = length;
  position_ += length;
  skipBlanks();
  return text_.substr(lastStart_, length);
}

void Scanner::skipBlanks() {
  while (at(' ') || at('\t') || at('\r')) ++position_;
  if (text_.substr(position_).starts_with("//")) position_ = std::min(text_.find('\n', position_), text_.size());
}

SourceLoc Scanner::locate(int column, int length) const {
  const std::string_view line = text_.substr(lineStart_, text_.find('\n', lineStart_) - lineStart_);
  return makeLoc({fileName_, line_, column, column + length, std::string(line)});
}

}  // namespace tegula
