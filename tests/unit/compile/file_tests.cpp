// Runs the cases in tests/ir, which docs/ir.md describes.
#include <gtest/gtest.h>

#include <algorithm>
#include <sstream>

#include "analysis/dead_code.h"
#include "case_files.h"
#include "compile/compile.h"
#include "execute.h"
#include "ir/builder.h"
#include "ir/text.h"

namespace tegula::testing {
namespace {

std::string expectationOf(const Function& function) {
  std::istringstream lines(print(function, false));
  std::string text;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(' ') || line.starts_with('#')) text += line + '\n';
  }
  return text;
}

// A run that breaks an assumption fails, and then tells nothing.
std::optional<Memory> executeIfLegal(const Function& original, const std::vector<int64_t>& numbers) {
  const auto checked = clone(original);
  for (Op* op : checked->walk()) {
    if (op->is(Opcode::Assume))
      Builder::before(*op).op(Opcode::Assert, op->operands(), {}, {{attr::message, "assumed"}});
  }
  try {
    return execute(*checked, numbers);
  } catch (const UserError& error) {
    if (error.message().find("assumed") == std::string::npos) throw;
    return std::nullopt;
  }
}

void compareMeanings(const Function& before, const Function& after) {
  if (std::ranges::any_of(after.walk(), [](const Op* op) { return op->hasAll(Scheduled); })) return;
  int runs = 0;
  for (const std::vector<int64_t>& numbers : {std::vector<int64_t>{5, 2, 3}, {0, 1, 4}, {2, 7, 1}, {-3, 2, -1}}) {
    const std::optional<Memory> wanted = executeIfLegal(before, numbers);
    if (!wanted) continue;
    ++runs;
    EXPECT_TRUE(execute(after, numbers) == *wanted) << "the meaning changed for the arguments " << join(numbers);
  }
  EXPECT_GT(runs, 0);
}

std::string runCase(const Case& test) {
  const auto before = parse(std::string(test.line, '\n') + test.source, test.path), after = clone(*before);
  for (const std::string& pass : test.words) runPass(pass, *after, targetNamed("sm_90"), {});
  removeDeadCode(*after);
  expandComposites(*before);  // which the executor cannot run; tests/kernels holds the expansions to NumPy
  compareMeanings(*before, *after);
  return expectationOf(*after);
}

class FileTest : public ::testing::TestWithParam<std::string> {};

TEST_P(FileTest, GivesWhatItExpects) { checkCases(GetParam(), runCase); }

INSTANTIATE_TEST_SUITE_P(Ir, FileTest, ::testing::ValuesIn(caseFiles(".")), nameOfFile);

}  // namespace
}  // namespace tegula::testing
