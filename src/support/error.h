// Places in the user's source, and the two kinds of error: the user's and ours.
#pragma once

#include <exception>
#include <memory>
#include <string>

#include "support/format.h"

namespace tegula {

struct SourcePlace;
using SourceLoc = std::shared_ptr<const SourcePlace>;  // null where unknown

struct SourcePlace {
  std::string file;
  int line = 0;       // from 1
  int column = 0;     // from 1; 0 where unknown
  int endColumn = 0;  // one past the last column
  std::string text;   // the whole line; where empty, messages read it from the file
  SourceLoc caller;   // the call that this code was inlined into
};

SourceLoc makeLoc(SourcePlace place);

// "file:line:column: label: message", then the line with a caret, then a note for each caller.
std::string describeAt(const SourceLoc& loc, std::string_view label, std::string_view message);

// Decides which exception class Python sees.
enum class ErrorKind {
  Compilation,     // the kernel's source or IR is wrong
  Launch,          // the arguments, options or grid are wrong
  Execution,       // the kernel did something illegal while it ran
  OutOfResources,  // the kernel does not fit the GPU
  Assembler,       // ptxas or the driver refused our PTX
  Driver,          // the CUDA driver is missing or failed
};

class UserError : public std::exception {
 public:
  UserError(ErrorKind kind, SourceLoc loc, std::string message);

  template <class... Arguments>
  UserError(SourceLoc loc, std::string_view pattern, const Arguments&... arguments)
      : UserError(ErrorKind::Compilation, std::move(loc), format(pattern, arguments...)) {}

  // Adds a line that says what to change.
  UserError& help(std::string advice);

  const char* what() const noexcept override { return report_.c_str(); }
  ErrorKind kind() const { return kind_; }
  const SourceLoc& loc() const { return loc_; }
  const std::string& message() const { return message_; }
  const std::string& advice() const { return advice_; }

 private:
  ErrorKind kind_;
  SourceLoc loc_;
  std::string message_, advice_, report_;
};

class OutOfResources : public UserError {
 public:
  OutOfResources(SourceLoc loc, std::string resource, int64_t required, int64_t limit);

  std::string resource;
  int64_t required, limit;
};

// A bug in Tegula. It is thrown like any other error: the process never aborts.
class InternalError : public std::exception {
 public:
  explicit InternalError(std::string message) : message_(std::move(message)) {}
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  std::string message_;
};

[[noreturn]] void failInternally(std::string_view what, const char* file, int line);

}  // namespace tegula

#define TEGULA_CHECK(condition) ((condition) ? void() : ::tegula::failInternally(#condition, __FILE_NAME__, __LINE__))
#define TEGULA_UNREACHABLE(what) ::tegula::failInternally(what, __FILE_NAME__, __LINE__)

#ifndef __FILE_NAME__
#define __FILE_NAME__ __FILE__  // NOLINT(bugprone-reserved-identifier): GCC before 12 lacks it
#endif
