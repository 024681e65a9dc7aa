// Reads a PTX module: its directives, functions and statements.
#include <algorithm>
#include <charconv>
#include <map>

#include "sim/capabilities.h"
#include "sim/declarations.h"
#include "sim/instructions/calls.h"
#include "sim/locations.h"
#include "sim/scopes.h"

namespace tegula::sim {
namespace {

struct Function {
  std::vector<Slot> parameters, results;
  Reg link = kSink;
  int start = -1;
  std::vector<int> calls;
};

class Parser {
 public:
  explicit Parser(Program& program)
      : program_(program),
        lexer_(program.text),
        scopes_(program, lexer_),
        constants_(program),
        declarations_(program, lexer_, scopes_),
        locations_(program, lexer_) {}

  void parseModule() {
    while (!lexer_.at(Token::Kind::End)) {
      bool external = false;
      while (lexer_.at(".visible") || lexer_.at(".weak") || lexer_.at(".common") || lexer_.at(".extern")) {
        external |= lexer_.next().text == ".extern";
      }
      if (lexer_.accept(".entry")) {
        parseEntry();
      } else if (lexer_.accept(".func")) {
        parseFunction();
      } else {
        parseDirective(external);
      }
    }
    for (auto& [name, function] : functions_) link(name, function);
  }

  SourceLoc sourceOfFailure(int ptxLine) { return locations_.sourceOfFailure(ptxLine); }

 private:
  void parseDirective(bool external = false) {
    if (!lexer_.at(Token::Kind::Dotted)) lexer_.failExpecting("a directive");
    const Token token = lexer_.next();
    const std::string_view directive = token.text;
    if (directive == ".loc") {
      locations_.parseLocation(token.line);
    } else if (directive == ".reg") {
      declarations_.parseRegisters();
    } else if (directive == ".file") {
      locations_.parseFile(token.line);
    } else if (directive == ".version") {
      lexer_.next();
    } else if (directive == ".target") {
      parseTarget();
    } else if (directive == ".address_size") {
      if (lexer_.integer() != 64) failToRead(token.line, "the simulator runs only 64-bit code");
    } else if (directive == ".pragma" || directive == ".section") {
      while (lexer_.next().text != (directive == ".pragma" ? ";" : "}")) continue;
    } else if (directive == ".global" || directive == ".const" || directive == ".shared" || directive == ".local" ||
               directive == ".param") {
      declarations_.parseVariables(directive, external);
    } else {
      failToRead(token.line, format("the simulator does not know the directive `$0`", directive));
    }
  }

  void parseTarget() {
    do {
      const std::string_view name = lexer_.name();
      if (name.starts_with("sm_")) std::from_chars(name.data() + 3, name.data() + name.size(), program_.capability);
    } while (lexer_.accept(","));
  }

  // Calls `parseItem` for each item of `(a, b)`, where there is such a list.
  template <class ParseItem>
  void parseParenthesized(ParseItem parseItem) {
    if (!lexer_.accept("(") || lexer_.accept(")")) return;
    do parseItem();
    while (lexer_.accept(","));
    lexer_.expect(")");
  }

  void parseEntry() {
    Entry entry{.name = std::string(lexer_.name()), .start = int(program_.code.size())};
    scopes_.open();
    int64_t used = 0;
    parseParenthesized([&] {
      lexer_.expect(".param");
      const Declarator declarator = declarations_.parseDeclarator();
      const std::string_view name = lexer_.name();
      const int64_t bytes = declarations_.parseExtents(declarator),
                    offset = allocate(used, bytes, declarator.alignment);
      if (used >= 1 << 15) lexer_.fail("an entry's parameters must take less than 32 KiB");
      scopes_.declare(name, {.kind = Symbol::Kind::Addressed, .base = Preset::Kind::Parameters, .offset = offset});
      entry.parameters.push_back({int(offset), int(bytes)});
    });
    entry.parameterBytes = int(used);
    while (lexer_.at(Token::Kind::Dotted)) parseEntryDirective(entry);
    parseBody(kSink);
    program_.entries.push_back(std::move(entry));
  }

  void parseEntryDirective(Entry& entry) {
    const auto parseGrid = [&] {
      Grid grid = {1, 1, 1};
      for (int axis = 0; axis == 0 || (axis < 3 && lexer_.accept(",")); ++axis) {
        grid[axis] = lexer_.count();
        if (grid[axis] == 0 || grid[axis] > kMaxThreadsPerBlock) lexer_.fail("a size here must be from 1 to 1024");
      }
      return grid;
    };
    if (lexer_.accept(".reqntid")) {
      entry.requiredBlock = parseGrid();
    } else if (lexer_.accept(".maxntid")) {
      const Grid most = parseGrid();
      entry.maxThreads = int64_t(most[0]) * most[1] * most[2];
    } else if (lexer_.accept(".reqnctapercluster")) {
      entry.requiredCluster = parseGrid();
    } else if (lexer_.accept(".maxnreg")) {
      entry.maxRegisters = lexer_.count();
    } else if (lexer_.accept(".minnctapersm")) {
      entry.minBlocks = std::max(lexer_.count(), 1);
    } else if (lexer_.accept(".maxclusterrank")) {
      lexer_.count();
    } else if (!lexer_.accept(".explicitcluster")) {
      parseDirective();
    }
  }

  // A definition shares the slots of the prototype before it, as calls have been bound to them.
  void parseFunction() {
    struct Formal {
      std::string_view name;
      bool inRegister;
      int64_t bytes, alignment;
    };
    const auto parseFormals = [&] {
      std::vector<Formal> formals;
      parseParenthesized([&] {
        const bool inRegister = lexer_.accept(".reg");
        if (!inRegister) lexer_.expect(".param");
        const Declarator declarator = declarations_.parseDeclarator();
        formals.push_back({lexer_.name(), inRegister, declarations_.parseExtents(declarator), declarator.alignment});
      });
      return formals;
    };
    const auto bind = [&](const std::vector<Formal>& formals, std::vector<Slot>& slots) {
      for (size_t i = 0; i < formals.size(); ++i) {
        const auto& [name, inRegister, bytes, alignment] = formals[i];
        const int64_t registerBytes = std::min<int64_t>(bytes, 8);
        if (i == slots.size() && inRegister) slots.push_back({scopes_.newRegister(name), 0, registerBytes});
        if (i == slots.size()) slots.push_back({kSink, declarations_.allocateLocal(bytes, alignment), bytes});
        const Symbol::Kind kind = slots[i].reg != kSink ? Symbol::Kind::Register : Symbol::Kind::Local;
        scopes_.declare(name, {kind, slots[i].reg, int(registerBytes * 8), {}, slots[i].offset, slots[i].bytes});
      }
    };
    scopes_.open();
    const std::vector<Formal> results = parseFormals();
    Function& function = functions_[lexer_.name()];
    bind(results, function.results);
    bind(parseFormals(), function.parameters);
    if (function.link == kSink) function.link = scopes_.newRegister("a return address");
    lexer_.accept(".noreturn");
    if (lexer_.accept(";")) return scopes_.close();
    function.start = int(program_.code.size());
    parseBody(function.link);
  }

  // A builtin runs in place of the call, so that its faults name the caller's line.
  void link(std::string_view name, const Function& function) {
    for (const int index : function.calls) {
      Instruction& call = program_.code[index];
      call.target = function.start;
      if (function.start < 0) call.action = builtinFunction(name, function.parameters, function.results);
      if (!call.action) failToRead(call.ptxLine, format("the function `$0` is not defined", name));
    }
  }

  // Closes the scope that the parameters were declared in.
  void parseBody(Reg link) {
    locations_.forget();
    link_ = link;
    lexer_.expect("{");
    while (scopes_.depth() > 0) {
      if (lexer_.accept("{")) {
        scopes_.open();
      } else if (lexer_.at("}")) {
        current_ = {.location = locations_.current(), .ptxLine = lexer_.peek().line, .text = lexer_.next().text};
        scopes_.close();
      } else if (lexer_.at(Token::Kind::Dotted)) {
        parseDirective();
      } else {
        parseStatement();
      }
    }
    addReturn();
    locations_.endAfter(current_.ptxLine);
  }

  void parseStatement() {
    const Token first = lexer_.peek();
    current_ = {.location = locations_.current(), .ptxLine = first.line};
    if (lexer_.accept("@")) {
      current_.guardNegated = lexer_.accept("!");
      const Symbol guard = scopes_.parseSymbol();
      if (guard.bits != 1) lexer_.fail("a guard must be a predicate");
      current_.guard = guard.reg;
    }
    const std::string_view opcode = lexer_.name();
    if (lexer_.accept(":")) return scopes_.defineLabel(opcode);

    const std::string_view rest = std::string_view(program_.text).substr(first.text.data() - program_.text.data());
    current_.text = rest.substr(0, rest.find(';'));
    Statement statement{std::string(opcode)};
    while (lexer_.at(Token::Kind::Dotted)) statement.mnemonic += lexer_.next().text;
    if (statement.mnemonic == "call" || statement.mnemonic == "call.uni") {
      parseCall();
    } else if (statement.mnemonic == "ret" || statement.mnemonic == "ret.uni") {
      addReturn();
    } else {
      if (opcode == "bra") scopes_.branchTo(lexer_.name());
      while (!lexer_.at(";") && (statement.operands.empty() || lexer_.accept(","))) {
        statement.operands.push_back(scopes_.parseOperand());
      }
      checkTargetHas(statement.mnemonic);
      decode(statement, add(nullptr), constants_);
    }
    lexer_.expect(";");
  }

  void checkTargetHas(const std::string& mnemonic) {
    if (program_.capability >= kFirstWithEveryInstruction) return;
    if (const int least = leastCapability(mnemonic); least > program_.capability)
      lexer_.fail(format("`$0` needs sm_$1, but the PTX is for sm_$2", mnemonic, least, program_.capability));
  }

  void parseCall() {
    const auto parseActuals = [&] {
      std::vector<Slot> slots;
      parseParenthesized([&] {
        if (!lexer_.at(Token::Kind::Name)) return slots.push_back({constants_(scopes_.parseNumber().value), 0, 8});
        const Symbol symbol = scopes_.parseSymbol();
        if (symbol.kind == Symbol::Kind::Addressed) lexer_.fail("an argument must be a register or a .param variable");
        slots.push_back({symbol.reg, symbol.offset, symbol.reg != kSink ? 8 : symbol.bytes});
      });
      return slots;
    };
    const std::vector<Slot> results = parseActuals();
    lexer_.accept(",");
    const std::string_view name = lexer_.name();
    lexer_.accept(",");
    const std::vector<Slot> arguments = parseActuals();
    if (!functions_.contains(name)) lexer_.fail(format("`$0` is no declared function, and calls must be direct", name));
    Function& function = functions_[name];
    if (arguments.size() != function.parameters.size() || results.size() != function.results.size() ||
        std::any_of(results.begin(), results.end(), [](const Slot& slot) { return slot.reg < 0; })) {
      lexer_.fail(format("this call does not match the declaration of `$0`", name));
    }
    for (size_t i = 0; i < arguments.size(); ++i) add(copySlot(arguments[i], function.parameters[i]));
    function.calls.push_back(int(program_.code.size()));
    add(enterFunction(function.link));
    for (size_t i = 0; i < results.size(); ++i) add(copySlot(function.results[i], results[i]));
  }

  void addReturn() {
    if (link_ == kSink) return decode({"exit"}, add(nullptr), constants_);
    add(leaveFunction(link_));
  }

  // Adds an instruction with the guard and place of the current statement.
  Instruction& add(Action action) {
    return program_.code.emplace_back(Instruction{.action = std::move(action),
                                                  .guard = current_.guard,
                                                  .guardNegated = current_.guardNegated,
                                                  .location = current_.location,
                                                  .ptxLine = current_.ptxLine,
                                                  .text = current_.text});
  }

  Program& program_;
  Lexer lexer_;
  Scopes scopes_;
  Constants constants_;
  Declarations declarations_;
  Locations locations_;
  std::map<std::string_view, Function> functions_;
  Reg link_ = kSink;  // of the function being read; kSink in an entry
  Instruction current_;
};

}  // namespace

std::shared_ptr<const Program> parseProgram(std::string_view ptx) {
  const auto program = std::make_shared<Program>();
  program->text = ptx;
  Parser parser(*program);
  try {
    parser.parseModule();
  } catch (const Unreadable& error) {
    throw UserError(error.kind(), parser.sourceOfFailure(error.ptxLine), error.message());
  }
  return program;
}

}  // namespace tegula::sim
