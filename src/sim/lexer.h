// Cuts PTX text into tokens, one ahead of the parser.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tegula::sim {

struct Token {
  enum class Kind { End, Name, Dotted, Number, String, Symbol };  // Dotted: a directive, or one modifier
  Kind kind = Kind::End;
  std::string_view text;
  int line = 1;
};

class Lexer {
 public:
  explicit Lexer(std::string_view text);

  const Token& peek() const { return token_; }
  bool at(Token::Kind kind) const { return token_.kind == kind; }
  bool at(std::string_view text) const { return token_.text == text; }

  Token next();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string_view name();
  std::string string();
  uint64_t integer();
  int count();  // an integer small enough to be a size or an index
  void skipLine(int line);

  // At the line of the next token.
  [[noreturn]] void fail(std::string_view message) const;
  [[noreturn]] void failExpecting(std::string_view what) const;

 private:
  void skipBlanks();
  Token scan();

  std::string_view text_;
  size_t position_ = 0;
  int line_ = 1;
  Token token_;
};

}  // namespace tegula::sim
