// Runs the cases in tests/ir, which docs/ir.md describes. `test_compile --update` rewrites what they expect.
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "analysis/dead_code.h"
#include "compile/compile.h"
#include "execute.h"
#include "ir/builder.h"
#include "ir/text.h"

namespace tegula::testing {
namespace {

constexpr std::string_view kRun = "// run: ", kExpect = "// expect:";

struct Case {
  int line = 0;
  std::string passes;
  std::string source;    // from the end of the case before
  std::string expected;  // with the comment marks
};

std::vector<Case> readCases(const std::string& path) {
  std::vector<Case> cases(1);
  std::ifstream file(path);
  bool isExpectation = false;
  int number = 1;
  for (std::string line; std::getline(file, line); ++number) {
    if (isExpectation && !line.starts_with("//")) cases.push_back({.line = number - 1});
    isExpectation = line == kExpect || (isExpectation && line.starts_with("//"));
    if (line.starts_with(kRun)) cases.back().passes = line.substr(kRun.size());
    (isExpectation ? cases.back().expected : cases.back().source) += line + '\n';
  }
  return cases;
}

std::string expectationOf(const Function& function) {
  std::istringstream lines(print(function, false));
  std::string text = std::string(kExpect) + '\n';
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(' ') || line.starts_with('#')) text += "// " + line + '\n';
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

std::string runCase(const Case& test, const std::string& path) {
  const auto before = parse(std::string(test.line, '\n') + test.source, path), after = clone(*before);
  std::istringstream passes(test.passes);
  for (std::string pass; passes >> pass;) {
    runPass(pass, *after, targetNamed("sm_90"), {});
  }
  removeDeadCode(*after);
  expandComposites(*before);  // which the executor cannot run; tests/kernels holds the expansions to NumPy
  compareMeanings(*before, *after);
  return expectationOf(*after);
}

class FileTest : public ::testing::TestWithParam<std::string> {};

TEST_P(FileTest, GivesWhatItExpects) {
  const std::string path = format("$0/$1.tile", TEGULA_FILE_TESTS, GetParam());
  const bool updates = std::ranges::count(::testing::internal::GetArgvs(), "--update") > 0;
  std::string updated;
  for (const Case& test : readCases(path)) {
    SCOPED_TRACE(format("the case after $0:$1", path, test.line));
    ASSERT_NE(test.passes, "") << "a case needs a line '" << kRun << "PASSES'";
    const std::string actual = runCase(test, path);
    updated += test.source + actual;
    EXPECT_TRUE(updates || actual == test.expected) << "expected\n" << test.expected << "but got\n" << actual;
  }
  if (updates && !HasFailure()) std::ofstream(path) << updated;
}

std::vector<std::string> fileNames() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(TEGULA_FILE_TESTS)) names.push_back(entry.path().stem());
  std::ranges::sort(names);
  return names;
}

INSTANTIATE_TEST_SUITE_P(Ir, FileTest, ::testing::ValuesIn(fileNames()), [](const auto& info) { return info.param; });

}  // namespace
}  // namespace tegula::testing
