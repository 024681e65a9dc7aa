// Reads the declarations of registers and variables, and gives each variable its place.
#pragma once

#include "sim/scopes.h"

namespace tegula::sim {

// What stands between a state space and the names: `.align 8 .b8`.
struct Declarator {
  Type type;
  int64_t alignment = 1, elementBytes = 0;
};

// Takes room at the end of what is `used`, and returns its offset.
int64_t allocate(int64_t& used, int64_t bytes, int64_t alignment);

class Declarations {
 public:
  Declarations(Program& program, Lexer& lexer, Scopes& scopes) : program_(program), lexer_(lexer), scopes_(scopes) {}

  // Each reads what follows its directive, to the semicolon.
  void parseRegisters();
  void parseVariables(std::string_view space, bool external);

  Declarator parseDeclarator();
  // The size in bytes of what was just named; 0 for `[]`.
  int64_t parseExtents(const Declarator& declarator);
  int64_t allocateLocal(int64_t bytes, int64_t alignment);

 private:
  void parseVariable(std::string_view space, const Declarator& declarator, bool external);
  void parseInitializer(Type type);

  Program& program_;
  Lexer& lexer_;
  Scopes& scopes_;
};

}  // namespace tegula::sim
