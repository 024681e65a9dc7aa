// Parameters become registers, a call becomes the callee's body in braces, and `ret` a branch to the body's end:
//
//   .param .b64 param0;                       mov.b64 %x_1, %x0_fd1;
//   st.param.f64 [param0+0], %fd1;      =>    { mov.b64 %x1_fd4, %x_1; ... mov.b64 %x_2, %x1_fd9; x1_end: }
//   call.uni (retval0), g, (param0);          mov.b64 %x0_fd2, %x_2;
//   ld.param.f64 %fd2, [retval0+0];
#include "compile/flatten_ptx.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <vector>

#include "support/error.h"

namespace tegula {
namespace {

using Words = std::vector<std::string>;

constexpr int kMostBodies = 256;  // which ends recursion

bool isLetter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || std::string_view("_$%.").find(letter) != size_t(-1);
}

// Names, numbers, dotted mnemonics and single marks, without comments.
Words wordsOf(std::string_view text) {
  Words words;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    end = at + 1;
    if (text.substr(at).starts_with("//")) {
      end = std::min(text.find('\n', at), text.size());
    } else if (std::isspace(static_cast<unsigned char>(text[at])) == 0) {
      if (text[at] == '"') end = std::min(text.find('"', end), text.size() - 1) + 1;
      while (isLetter(text[at]) && end < text.size() && isLetter(text[end])) ++end;
      words.emplace_back(text.substr(at, end - at));
    }
  }
  return words;
}

std::string textOf(const Words& words) {
  std::string text;
  for (const std::string& word : words) {
    if (!text.empty() && (text.back() == ',' || (isLetter(text.front()) && &word == &words[1] && word != ":") ||
                          (isLetter(text.back()) && (isLetter(word[0]) || word == "[" || word == "{")))) {
      text += ' ';
    }
    text += word;
  }
  return text;
}

bool isName(const std::string& word) {
  return std::isalpha(static_cast<unsigned char>(word[0])) != 0 || word[0] == '_';
}

[[noreturn]] void refuse(const Words& statement) {
  throw UserError(nullptr, "cannot inline NVRTC's `$0`", textOf(statement));
}

// A statement ends with `;`, or is a label or a brace of a block.
std::vector<Words> statementsOf(const Words& words) {
  std::vector<Words> statements(1);
  for (const std::string& word : words) {
    Words& open = statements.back();
    if (word == "{" && std::ranges::count(open, ".func") != 0) statements.emplace_back();
    Words& last = statements.back();
    last.push_back(word);
    const bool isBlockBrace = last.size() == 1 && (word == "{" || word == "}");
    const bool isHeader =
        last.size() == 2 && (last[0] == ".version" || last[0] == ".target" || last[0] == ".address_size");
    if (word == ";" || word == ":" || isBlockBrace || isHeader) statements.emplace_back();
  }
  statements.pop_back();
  return statements;
}

// A function's header and a call both read `(results) name (parameters)`.
struct Signature {
  explicit Signature(const Words& statement) {
    bool isInList = false;
    for (size_t i = 1; i < statement.size(); ++i) {
      const std::string& word = statement[i];
      if (word == "(" || word == ")") isInList = word == "(";
      if (isName(word) && isInList) slots.push_back(word);
      if (isName(word) && !isInList) name = word;
    }
  }

  std::string name;
  Words slots;  // results, then parameters
};

struct Body {
  Words slots;
  std::vector<Words> statements;
};

class Flattener {
 public:
  Flattener(std::string_view module, std::string prefix) : prefix_(std::move(prefix)) {
    Body* body = nullptr;
    int depth = 0;
    for (Words& statement : statementsOf(wordsOf(module))) {
      depth += statement[0] == "{";
      if (depth > 0 && !body) refuse(statement);
      if (depth > 0) {
        depth -= statement[0] == "}";
        body->statements.push_back(std::move(statement));
      } else if (std::ranges::count(statement, ".func") != 0 && statement.back() != ";") {
        const Signature signature(statement);
        body = &(bodies_[signature.name] = {signature.slots});
      } else if (std::ranges::count(statement, "=") != 0) {
        addTable(std::move(statement));
      }
    }
  }

  FlatPtx flatten(const std::string& function) {
    Words places;
    for (size_t i = 0; i < bodyOf(function).slots.size(); ++i) {
      places.push_back(format("$$$0", i));
      registers_[places.back() + "+0"] = places.back();
    }
    expand(function, places);
    return {"{\n" + registerDeclarations_ + code_ + "  }", declarations_};
  }

 private:
  using Places = std::map<std::string, std::string>;  // what each parameter's name stands for in one copy of a body

  void addTable(Words statement) {
    std::erase(statement, ".visible");
    const auto name = std::ranges::find_if(statement, isName);
    if (name == statement.end()) refuse(statement);
    tables_.insert(*name);
    *name = prefix_ + *name;
    declarations_ += (declarations_.empty() ? "" : "\n") + textOf(statement);
  }

  const Body& bodyOf(const std::string& function) const {
    const auto found = bodies_.find(function);
    if (found == bodies_.end()) throw UserError(nullptr, "NVRTC has no function $0", function);
    return found->second;
  }

  void write(const std::string& line) { code_ += "    " + line + "\n"; }

  void expand(const std::string& function, const Words& arguments) {
    const Body& body = bodyOf(function);
    if (copies_ == kMostBodies || arguments.size() != body.slots.size()) refuse({"call", function});
    const std::string scope = format("$0$1_", prefix_, copies_++);
    Places places;
    for (size_t i = 0; i < arguments.size(); ++i) places[body.slots[i]] = arguments[i];
    for (const Words& statement : body.statements) translate(renamed(statement, scope), scope, places);
    write(scope + "end:");
  }

  Words renamed(Words statement, const std::string& scope) const {
    for (std::string& word : statement) {
      if (word[0] == '%') word.insert(1, scope);
      if (word[0] == '$' || word.starts_with("__local_depot")) word.replace(0, 1, scope);
      if (tables_.contains(word)) word.insert(0, prefix_);
    }
    return statement;
  }

  void translate(Words statement, const std::string& scope, Places& places) {
    const std::string& head = statement[0];
    if (head == ".param") {
      for (const std::string& word : statement) {
        if (isName(word)) places[word] = toText(parameters_++);
      }
    } else if (head == "call" || head == "call.uni") {
      Signature call(statement);
      for (std::string& slot : call.slots) slot = places[slot];
      expand(call.name, call.slots);
    } else if (head.starts_with("ld.param.") || head.starts_with("st.param.")) {
      moveParameter(statement, places);
    } else if (statement.size() > 1 && statement.end()[-2] == "ret") {
      statement.end()[-2] = "bra";
      statement.insert(statement.end() - 1, scope + "end");
      write(textOf(statement));
    } else {
      write(textOf(statement));
    }
  }

  // ld.param.f32 %f1, [name+4];  or  st.param.f32 [name+4], %f1;
  void moveParameter(const Words& statement, const Places& places) {
    const std::string bits = statement[0].substr(std::min(statement[0].size(), std::string_view("ld.param.f").size()));
    const auto open = std::ranges::find(statement, "["), close = std::ranges::find(statement, "]");
    if ((bits != "32" && bits != "64") || close - open < 2 || statement.end() - close < 2) refuse(statement);
    if (!places.contains(open[1])) refuse(statement);

    std::string& held = registers_[places.at(open[1]) + "+" + (close - open > 2 ? close[-1] : "0")];
    if (held.empty()) {
      held = format("%$0_$1", prefix_, registers_.size());
      registerDeclarations_ += format("    .reg .b$0 $1;\n", bits, held);
    }
    const bool isLoad = statement[0][0] == 'l';
    const std::string value = isLoad ? statement[1] : textOf({close + 2, statement.end() - 1});
    const char* kind = value.starts_with("0f") || value.starts_with("0d") ? "f" : "b";
    write(format("mov.$0$1 $2, $3;", kind, bits, isLoad ? value : held, isLoad ? held : value));
  }

  const std::string prefix_;
  std::map<std::string, Body> bodies_;
  std::set<std::string> tables_;
  std::map<std::string, std::string> registers_;  // by a parameter's place and the offset in it
  std::string declarations_, registerDeclarations_, code_;
  int copies_ = 0, parameters_ = 0;
};

}  // namespace

FlatPtx flattenPtx(std::string_view module, const std::string& function, const std::string& prefix) {
  return Flattener(module, prefix).flatten(function);
}

}  // namespace tegula
