#include "support/error.h"

#include <algorithm>
#include <fstream>

namespace tegula {
namespace {

std::string lineText(const SourcePlace& place) {
  if (!place.text.empty()) return place.text;
  std::ifstream file(place.file);
  std::string text;
  for (int line = 1; std::getline(file, text); ++line) {
    if (line == place.line) return text;
  }
  return {};
}

std::string describeOne(const SourcePlace& place, std::string_view label, std::string_view message) {
  const std::string column = place.column > 0 ? format(":$0", place.column) : "";
  std::string report = format("$0:$1$2: $3: $4", place.file, place.line, column, label, message);
  std::string text = lineText(place);
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  if (text.empty()) return report;

  const int indent = int(text.find_first_not_of(" \t"));
  const int length = int(text.size());
  const int first = std::clamp(place.column - 1, indent, length - 1);
  const int end = place.endColumn > place.column ? std::clamp(place.endColumn - 1, first + 1, length) : length;
  return format("$0\n    $1\n    $2^$3", report, text.substr(indent), std::string(first - indent, ' '),
                std::string(end - first - 1, '~'));
}

}  // namespace

SourceLoc makeLoc(SourcePlace place) { return std::make_shared<const SourcePlace>(std::move(place)); }

std::string describeAt(const SourceLoc& loc, std::string_view label, std::string_view message) {
  if (!loc) return format("$0: $1", label, message);
  std::string report = describeOne(*loc, label, message);
  for (const SourcePlace* call = loc->caller.get(); call; call = call->caller.get()) {
    report += "\n" + describeOne(*call, "note", "called from here");
  }
  return report;
}

UserError::UserError(ErrorKind kind, SourceLoc loc, std::string message)
    : kind_(kind), loc_(std::move(loc)), message_(std::move(message)), report_(describeAt(loc_, "error", message_)) {}

UserError& UserError::help(std::string advice) {
  advice_ = std::move(advice);
  report_ += "\nhelp: " + advice_;
  return *this;
}

OutOfResources::OutOfResources(SourceLoc loc, std::string resource, int64_t required, int64_t limit)
    : UserError(ErrorKind::OutOfResources, std::move(loc),
                format("out of $0: the kernel needs $1 and the GPU has $2", resource, required, limit)),
      resource(std::move(resource)),
      required(required),
      limit(limit) {
  help("use smaller blocks");
}

void failInternally(std::string_view what, const char* file, int line) {
  throw InternalError(format("internal error at $0:$1: $2", file, line, what));
}

}  // namespace tegula
