// Reads `.file` and `.loc`, which tie PTX to the kernel's source.
#pragma once

#include <array>
#include <map>

#include "sim/lexer.h"
#include "sim/program.h"

namespace tegula::sim {

class Locations {
 public:
  Locations(Program& program, Lexer& lexer) : program_(program), lexer_(lexer) {}

  // Each reads what follows its directive, which is on this line.
  void parseFile(int line);
  void parseLocation(int line);

  int current() const { return current_; }  // an index into the program's locations, or -1

  // No location reaches into or out of a function's body.
  void forget() { current_ = -1; }
  void endAfter(int line) { fromLine_[line + 1] = -1; }

  // For when parsing has failed. It may not have reached the `.file` directives, which mostly come last.
  SourceLoc sourceOfFailure(int ptxLine);

 private:
  Program& program_;
  Lexer& lexer_;
  std::map<std::array<int, 3>, int> latestAt_;  // the last location with this file, line and column
  std::map<int, int> fromLine_;                 // by the PTX line from which it holds
  int current_ = -1;
};

}  // namespace tegula::sim
