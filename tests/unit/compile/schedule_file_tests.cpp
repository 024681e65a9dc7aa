// Runs the cases in tests/ir/schedule, which docs/ir.md describes.
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "case_files.h"
#include "changes.h"
#include "compile/compile.h"
#include "ir/text.h"
#include "schedule/plan/choices.h"

namespace tegula::testing {
namespace {

constexpr std::string_view kNoChange = "no change\n", kChoice = "choice=";

struct Settings {
  std::string target = "sm_90";
  CompileOptions options{.verifyEachPass = true};
};

Settings settingsOf(const Case& test) {
  Settings settings;
  for (const std::string& word : std::span(test.words).subspan(1)) {
    const std::string key = word.substr(0, word.find('=')), value = word.substr(word.find('=') + 1);
    if (key == "target") {
      settings.target = value;
    } else if (key == "warps") {
      settings.options.numWarps = std::stoi(value);
    } else if (key == "stages") {
      settings.options.numStages = std::stoi(value);
    } else if (key == "skip") {
      settings.options.skipped.push_back(value);
    } else {
      ADD_FAILURE() << "'" << word << "' is none of target=, warps=, stages= and skip=";
    }
  }
  return settings;
}

Lines describe(const LaunchPlan& launch) {
  Lines lines{format("shared: $0 bytes", launch.sharedBytes)};
  for (size_t i = 0; const TensorMapPlan& map : launch.maps) {
    const std::string box = map.box.empty() ? "" : format(", box [$0]", join(map.box));
    const std::string source =
        map.parameter < 0 ? "built by the kernel" : "of %" + launch.parameters[map.parameter].name;
    lines.push_back(format("map $0: $1$2", i++, source, box));
  }
  for (const Guard& guard : launch.guards) {
    const std::string line = "guard: " + guard.choice;
    if (std::ranges::count(lines, line) == 0) lines.push_back(line);
  }
  for (const Remark& remark : launch.remarks) lines.push_back(format("note on line $0: $1", remark.line, remark.text));
  return lines;
}

struct State {
  std::string pass;  // that has just run
  Lines ir, plan, launch;
};

// After an empty name for the start.
std::vector<std::string> gpuPasses() {
  std::vector<std::string> names;
  watchGpuPasses(*parse("func @f() {\n  yield\n}", ""), targetNamed("sm_90"), {},
                 [&](std::string_view pass, const std::string&, const LaunchPlan&) { names.emplace_back(pass); });
  return names;
}

// Before the GPU's first pass, and after each. Only the IR on either side of the pass `shown` is printed.
std::vector<State> statesOf(const std::string& kernel, const Settings& settings, std::string_view shown = {}) {
  static const std::vector<std::string> passes = gpuPasses();
  const std::unique_ptr<Function> function = parse(kernel, "the kernel");
  SteadyPrinter printer(*function, kernel);
  optimize(*function, settings.options);
  std::vector<State> states;
  const auto record = [&](std::string_view pass, const std::string& plan, const LaunchPlan& launch) {
    const size_t next = states.size() + 1;
    const bool isShown = pass == shown || (next < passes.size() && passes[next] == shown);
    states.push_back({std::string(pass), isShown ? printer.print() : Lines(), linesOf(plan), describe(launch)});
  };
  watchGpuPasses(*function, targetNamed(settings.target), settings.options, record);
  return states;
}

std::string changesOfPass(const std::string& name, const std::string& kernel, const Settings& settings) {
  const std::vector<State> states = statesOf(kernel, settings, name);
  const auto after = std::ranges::find(states, name, &State::pass);
  if (after == states.end()) throw UserError(nullptr, "there is no pass '$0' for the GPU", name);
  const State& before = after[-1];
  return SteadyPrinter::renumbered(changesBetween(before.ir, after->ir, 1)) +
         changesBetween(before.plan, after->plan, 0) + changesBetween(before.launch, after->launch, 0);
}

std::string changesOfChoice(const std::string& name, const std::string& kernel, const Settings& settings) {
  Settings without = settings;
  without.options.skipped.push_back(name);
  return changesBetween(statesOf(kernel, without).back().plan, statesOf(kernel, settings).back().plan, 0);
}

class ScheduleFileTest : public ::testing::TestWithParam<std::string> {};

TEST_P(ScheduleFileTest, GivesWhatItExpects) {
  std::string kernel;
  checkCases(GetParam(), [&](const Case& test) {
    if (const size_t start = test.source.find("func @"); start != std::string::npos) kernel = test.source.substr(start);
    const std::string& name = test.words[0];
    const std::string changes = name.starts_with(kChoice)
                                    ? changesOfChoice(name.substr(kChoice.size()), kernel, settingsOf(test))
                                    : changesOfPass(name, kernel, settingsOf(test));
    return changes.empty() ? std::string(kNoChange) : changes;
  });
}

INSTANTIATE_TEST_SUITE_P(Ir, ScheduleFileTest, ::testing::ValuesIn(caseFiles("schedule")), nameOfFile);

TEST(ScheduleFiles, ShowEachPassAndChoiceAtWork) {
  std::set<std::string> shown{""};
  for (const std::string& path : caseFiles("schedule")) {
    for (const Case& test : readCases(path)) {
      if (test.words.empty()) continue;
      // What that one inlines depends on the version of NVRTC, so a kernel that it leaves alone must do.
      if (test.expected != kNoChange || test.words[0] == "inline-libdevice") shown.insert(test.words[0]);
    }
  }
  std::vector<std::string> names = gpuPasses();
  for (const Choice& choice : kChoices) names.push_back(format("$0$1", kChoice, choice.name));
  for (const std::string& name : names)
    EXPECT_TRUE(shown.contains(name)) << "no case in tests/ir/schedule shows what '" << name << "' changes";
}

}  // namespace
}  // namespace tegula::testing
