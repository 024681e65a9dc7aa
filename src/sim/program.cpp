#include "sim/program.h"

namespace tegula::sim {

SourceLoc Program::sourceOf(int location) const {
  if (location < 0) return nullptr;
  const Location& place = locations[location];
  if (place.line == 0 || fileName(place.file).empty()) return sourceOf(place.caller);
  return makeLoc(
      {.file = fileName(place.file), .line = place.line, .column = place.column, .caller = sourceOf(place.caller)});
}

std::string Program::describe(int instruction) const {
  std::string ptx = format("PTX line $0", code[instruction].ptxLine);
  const SourceLoc source = sourceOf(code[instruction].location);
  if (!source) return ptx;
  return format("$0 ($1:$2)", ptx, source->file.substr(source->file.rfind('/') + 1), source->line);
}

Unreadable::Unreadable(int ptxLine, std::string_view message)
    : UserError(ErrorKind::Assembler, nullptr, format("PTX line $0: $1", ptxLine, message)), ptxLine(ptxLine) {}

void failToRead(int ptxLine, std::string_view message) { throw Unreadable(ptxLine, message); }

}  // namespace tegula::sim
