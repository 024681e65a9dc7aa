#include "case_files.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>

#include "support/error.h"

namespace tegula::testing {
namespace {

constexpr std::string_view kRun = "// run: ", kExpect = "// expect:", kMark = "// ";

std::string asComment(const std::string& expected) {
  std::istringstream lines(expected);
  std::string text = std::string(kExpect) + '\n';
  for (std::string line; std::getline(lines, line);) text += std::string(kMark) + line + '\n';
  return text;
}

}  // namespace

std::vector<std::string> caseFiles(const std::string& folder) {
  std::vector<std::string> paths;
  for (const auto& entry : std::filesystem::directory_iterator(std::filesystem::path(TEGULA_FILE_TESTS) / folder)) {
    if (entry.is_regular_file()) paths.push_back(entry.path().lexically_normal());
  }
  std::ranges::sort(paths);
  return paths;
}

std::string nameOfFile(const ::testing::TestParamInfo<std::string>& info) {
  return std::filesystem::path(info.param).stem();
}

std::vector<Case> readCases(const std::string& path) {
  std::vector<Case> cases{{path}};
  std::ifstream file(path);
  bool isExpectation = false;
  int number = 0;
  for (std::string line; std::getline(file, line); ++number) {
    if (isExpectation && !line.starts_with(kMark)) cases.push_back({path, number});
    isExpectation = line == kExpect || (isExpectation && line.starts_with(kMark));
    Case& test = cases.back();
    if (line.starts_with(kRun)) {
      std::istringstream words(line.substr(kRun.size()));
      test.words.assign(std::istream_iterator<std::string>(words), {});
    }
    if (!isExpectation) test.source += line + '\n';
    if (isExpectation && line != kExpect) test.expected += line.substr(kMark.size()) + '\n';
  }
  return cases;
}

void checkCases(const std::string& path, const std::function<std::string(const Case&)>& run) {
  const bool updates = std::ranges::count(::testing::internal::GetArgvs(), "--update") > 0;
  std::string updated;
  for (const Case& test : readCases(path)) {
    SCOPED_TRACE(format("the case after $0:$1", path, test.line));
    ASSERT_FALSE(test.words.empty()) << "a case needs a line '" << kRun << "PASS'";
    const std::string actual = run(test);
    updated += test.source + asComment(actual);
    EXPECT_TRUE(updates || actual == test.expected) << "expected\n" << test.expected << "but got\n" << actual;
  }
  if (updates && !::testing::Test::HasFailure()) std::ofstream(path) << updated;
}

}  // namespace tegula::testing
