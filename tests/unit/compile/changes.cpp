#include "changes.h"

#include <algorithm>
#include <functional>
#include <regex>
#include <sstream>

#include "ir/text.h"

namespace tegula::testing {
namespace {

std::string rewritten(const std::string& text, const std::regex& pattern,
                      const std::function<std::string(const std::string&)>& replacement) {
  std::string result;
  auto rest = text.begin();
  for (std::sregex_iterator match(text.begin(), text.end(), pattern), end; match != end; ++match) {
    result += match->prefix().str() + replacement(match->str());
    rest = match->suffix().first;
  }
  return result.append(rest, text.end());
}

// In the order in which the printer numbers them.
void addValues(const Block& block, Values& values) {
  for (const Op* op : block.ops()) {
    values.insert(values.end(), op->results().begin(), op->results().end());
    for (const Block* region : op->regions()) {
      values.insert(values.end(), region->arguments().begin(), region->arguments().end());
      addValues(*region, values);
    }
  }
}

// Each value but a parameter is written as its id.
std::string printWithIds(const Function& function) {
  static const std::regex kNumbered(R"(%\d+)");
  Values values;
  addValues(function.body(), values);
  return rewritten(print(function, false), kNumbered,
                   [&](const std::string& name) { return format("%$0", values.at(std::stoi(name.substr(1)))->id()); });
}

// A line that has only moved into a region, or out of one, has not changed.
bool isSame(std::string_view a, std::string_view b) {
  return a.substr(a.find_first_not_of(' ')) == b.substr(b.find_first_not_of(' '));
}

// Every line of both, each after its mark, by their longest common subsequence.
Lines merged(const Lines& before, const Lines& after) {
  std::vector common(before.size() + 1, std::vector<int>(after.size() + 1));
  for (size_t i = before.size(); i-- > 0;) {
    for (size_t j = after.size(); j-- > 0;)
      common[i][j] =
          isSame(before[i], after[j]) ? common[i + 1][j + 1] + 1 : std::max(common[i + 1][j], common[i][j + 1]);
  }
  Lines lines;
  for (size_t i = 0, j = 0; i < before.size() || j < after.size();) {
    if (i < before.size() && j < after.size() && isSame(before[i], after[j])) {
      lines.push_back("  " + after[j++]);
      ++i;
    } else if (j == after.size() || (i < before.size() && common[i + 1][j] >= common[i][j + 1])) {
      lines.push_back("- " + before[i++]);
    } else {
      lines.push_back("+ " + after[j++]);
    }
  }
  return lines;
}

}  // namespace

Lines linesOf(const std::string& text) {
  Lines lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    if (!line.empty()) lines.push_back(line);
  }
  return lines;
}

std::string changesBetween(const Lines& before, const Lines& after, int context) {
  const Lines lines = merged(before, after);
  const int count = int(lines.size());
  std::string text;
  for (int i = 0, lastShown = 0; i < count; ++i) {
    const auto first = lines.begin() + std::max(i - context, 0),
               last = lines.begin() + std::min(i + context + 1, count);
    if (std::all_of(first, last, [](const std::string& line) { return line[0] == ' '; })) continue;
    if (context > 0 && !text.empty() && i > lastShown + 1) text += "  ...\n";
    text += lines[i] + '\n';
    lastShown = i;
  }
  return text;
}

// The source mentions its values in the same order as the printer does.
SteadyPrinter::SteadyPrinter(const Function& function, const std::string& source) : function_(function) {
  static const std::regex kValue(R"(%\w+)"), kComment("//.*");
  const std::string written = std::regex_replace(source, kComment, ""), printed = printWithIds(function);
  std::sregex_iterator name(written.begin(), written.end(), kValue);
  for (std::sregex_iterator id(printed.begin(), printed.end(), kValue), end; id != end; ++id, ++name) {
    if (id->str() != name->str()) names_[std::stoul(id->str().substr(1))] = name->str();
  }
}

Lines SteadyPrinter::print() {
  static const std::regex kNumbered(R"([%#]\d+)");
  Lines lines = linesOf(printWithIds(function_));
  lines.erase(lines.begin());             // the version
  std::map<std::string, size_t> numbers;  // of the layouts, by their names in this text
  for (std::string& line : lines) {
    if (const size_t end = line.find(' '); line.starts_with('#'))
      numbers[line.substr(0, end)] = layouts_.try_emplace(line.substr(end), layouts_.size()).first->second;
    if (line.starts_with("func ")) line = format("func @$0(...) {", function_.name);
    line = rewritten(line, kNumbered, [&](const std::string& name) {
      if (name[0] == '#') return format("#$0", numbers.at(name));
      const auto known = names_.find(std::stoul(name.substr(1)));
      return known == names_.end() ? name : known->second;
    });
  }
  return lines;
}

std::string SteadyPrinter::renumbered(const std::string& excerpt) {
  static const std::regex kNumbered(R"([%#]\d+)");
  std::map<char, std::map<std::string, size_t>> numbers;
  return rewritten(excerpt, kNumbered, [&](const std::string& name) {
    auto& ofKind = numbers[name[0]];
    return name[0] + toText(ofKind.try_emplace(name, ofKind.size()).first->second);
  });
}

}  // namespace tegula::testing
