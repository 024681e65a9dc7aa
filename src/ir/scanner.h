// Reads the words of IR text. Blanks and comments between them are skipped; the ends of lines are not.
#pragma once

#include <limits>

#include "support/error.h"

namespace tegula {

class Scanner {
 public:
  Scanner(std::string_view text, std::string fileName) : text_(text), fileName_(std::move(fileName)) { skipBlanks(); }

  bool atEnd() const { return position_ >= text_.size(); }
  bool at(char mark) const { return !atEnd() && text_[position_] == mark; }
  bool atDigit() const { return !atEnd() && text_[position_] >= '0' && text_[position_] <= '9'; }
  bool atLetter() const;

  bool accept(char mark);
  bool acceptWord(std::string_view word);

  // These throw a UserError where the text holds something else.
  void expect(char mark);
  void expectWord(std::string_view word);
  std::string_view name();
  std::string_view number();  // as written: "-1.5e+10", "inf", "0x7F"
  int64_t integer(int64_t least = std::numeric_limits<int64_t>::min(),
                  int64_t most = std::numeric_limits<int64_t>::max());
  std::string quoted();
  void endLine();  // and skips the blank ones after it

  void skipBlankLines();
  SourceLoc wholeLine() const { return locate(0, 0); }

  [[noreturn]] void fail(std::string_view message) const;    // points at what comes next
  [[noreturn]] void reject(std::string_view message) const;  // points at what was read last

 private:
  size_t nameLength() const;
  std::string_view take(size_t length);
  void skipBlanks();
  SourceLoc locate(int column, int length) const;

  std::string_view text_;
  std::string fileName_;
  size_t position_ = 0, lineStart_ = 0, lastStart_ = 0, lastLength_ = 0;
  int line_ = 1;
};

}  // namespace tegula
