#include "sim/locations.h"

namespace tegula::sim {
namespace {

constexpr int kMostFiles = 1 << 16;

}  // namespace

void Locations::parseFile(int line) {
  const int index = lexer_.count();
  if (index >= kMostFiles) lexer_.fail("there are too many files");
  if (index >= program_.files.size()) program_.files.resize(index + 1);
  program_.files[index] = lexer_.string();
  lexer_.skipLine(line);
}

void Locations::parseLocation(int line) {
  const auto parsePlace = [&] { return std::array{lexer_.count(), lexer_.count(), lexer_.count()}; };
  const auto add = [&](std::array<int, 3> place, int caller) {
    program_.locations.push_back({place[0], place[1], place[2], caller});
    return latestAt_[place] = int(program_.locations.size() - 1);
  };
  const std::array place = parsePlace();
  int caller = -1;
  while (lexer_.peek().line == line && lexer_.accept(",")) {
    if (lexer_.accept("inlined_at")) {
      const std::array call = parsePlace();
      caller = latestAt_.contains(call) ? latestAt_[call] : add(call, -1);
    } else {
      while (lexer_.peek().line == line && !lexer_.at(",")) lexer_.next();
    }
  }
  current_ = fromLine_[line] = add(place, caller);
}

SourceLoc Locations::sourceOfFailure(int ptxLine) {
  const auto after = fromLine_.upper_bound(ptxLine);
  if (after == fromLine_.begin() || lexer_.at(Token::Kind::End)) return nullptr;
  const std::string_view text = program_.text;
  for (size_t at = text.find(".file"); at != text.npos; at = text.find(".file", at + 1)) {
    try {
      lexer_ = Lexer(text.substr(at, text.find('\n', at) - at));
      if (lexer_.accept(".file")) parseFile(1);
    } catch (const Unreadable&) {
      continue;  // it was no directive, but part of a comment or a string
    }
  }
  return program_.sourceOf(std::prev(after)->second);
}

}  // namespace tegula::sim
