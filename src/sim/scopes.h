// The names in nested { } scopes, and the operands that are written with them.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "sim/decoder.h"
#include "sim/lexer.h"

namespace tegula::sim {

struct Symbol {
  enum class Kind { Register, Local, Addressed };  // Addressed: a variable whose address is a Preset
  Kind kind = Kind::Register;
  Reg reg = kSink;  // a register gets its row when it is first used
  int bits = 0;
  Preset::Kind base = Preset::Kind::Variables;
  int64_t offset = 0, bytes = 0;
};

class Scopes {
 public:
  Scopes(Program& program, Lexer& lexer) : program_(program), lexer_(lexer), scopes_(1) {}

  void open() { scopes_.emplace_back(); }
  void close();
  size_t depth() const { return scopes_.size() - 1; }

  void declare(std::string_view name, const Symbol& symbol);
  void declareRegisters(std::string_view prefix, int count, int bits);  // %r<count>
  Reg newRegister(std::string_view name);
  Symbol parseSymbol();

  // Both speak of the next instruction to be added.
  void defineLabel(std::string_view name);
  void branchTo(std::string_view label);

  Operand parseOperand();
  Operand parseNumber();

 private:
  struct Family {
    int count, bits;
  };
  struct Branch {
    std::string_view label;
    int instruction, line;
  };
  struct Scope {
    std::unordered_map<std::string_view, Symbol> symbols;
    std::unordered_map<std::string_view, Family> families;
    std::unordered_map<std::string_view, int> labels;
    std::vector<Branch> branches;  // whose labels are not yet found
  };

  std::optional<Symbol> find(std::string_view name);
  Operand parseAddress();
  Operand parseList();
  Operand parseScalar();
  uint64_t parseOffset();
  Operand special(const Token& name);
  Operand preset(Preset::Kind kind, int64_t index);

  Program& program_;
  Lexer& lexer_;
  std::vector<Scope> scopes_;
  std::map<std::pair<Preset::Kind, int64_t>, Reg> presets_;
};

}  // namespace tegula::sim
