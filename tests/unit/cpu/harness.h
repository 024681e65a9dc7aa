// Runs IR text on vectors.
#pragma once

#include <gtest/gtest.h>

#include "cpu/cpu.h"
#include "ir/text.h"
#include "ir/verify.h"

namespace tegula::cpu {

inline std::unique_ptr<Function> parsed(std::string_view text) {
  auto function = parse(text, "test.tile");
  verify(*function);
  return function;
}

class Call {
 public:
  explicit Call(std::string_view text) : program_(*parsed(text)) {}

  // The kernel's pointer stands `offset` elements into the vector.
  template <class T>
  Call& array(std::string name, std::vector<T>& data, size_t offset = 0, bool writable = true) {
    const auto begin = reinterpret_cast<uintptr_t>(data.data());
    memory_.push_back(
        {std::move(name), begin + offset * sizeof(T), begin, begin + data.size() * sizeof(T), sizeof(T), writable});
    return word(memory_.back().pointer);
  }

  Call& word(uint64_t bits) {
    arguments_.push_back(bits);
    return *this;
  }

  void run(Grid grid = {1, 1, 1}, const Options& options = {}) const {
    program_.run(grid, arguments_, memory_, options);
  }

  // "line: message" of the fault that running meets.
  std::string fault(Grid grid = {1, 1, 1}, const Options& options = {}) const {
    try {
      run(grid, options);
    } catch (const UserError& error) {
      EXPECT_EQ(error.kind(), ErrorKind::Execution);
      return format("$0: $1", error.loc()->line, error.message());
    }
    return "no fault";
  }

 private:
  Program program_;
  std::vector<uint64_t> arguments_;
  std::vector<HostStorage> memory_;
};

}  // namespace tegula::cpu
