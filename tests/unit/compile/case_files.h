// Reads the files of cases in tests/ir, and holds them to what they expect.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

namespace tegula::testing {

struct Case {
  std::string path;
  int line = 0;                    // at which the case before it ends
  std::vector<std::string> words;  // after `// run:`
  std::string source;              // from the end of the case before
  std::string expected;            // without the comment marks
};

// The paths of the files in this folder of tests/ir.
std::vector<std::string> caseFiles(const std::string& folder);
std::string nameOfFile(const ::testing::TestParamInfo<std::string>& info);

std::vector<Case> readCases(const std::string& path);

// Runs the file's cases in order. With `--update` on the command line, it rewrites what they expect instead.
void checkCases(const std::string& path, const std::function<std::string(const Case&)>& run);

}  // namespace tegula::testing
