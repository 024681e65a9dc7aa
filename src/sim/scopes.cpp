#include "sim/scopes.h"

#include <charconv>

namespace tegula::sim {
namespace {

using enum Preset::Kind;

constexpr struct {
  std::string_view name;
  Preset::Kind kind;
  int index = 0;
} kSpecialRegisters[] = {
    {"%tid", ThreadId},
    {"%ntid", BlockSize},
    {"%ctaid", BlockId},
    {"%nctaid", GridSize},
    {"%clusterid", ClusterId},
    {"%nclusterid", ClusterCount},
    {"%cluster_ctaid", BlockInCluster},
    {"%cluster_nctaid", ClusterSize},
    {"%cluster_ctarank", Rank},
    {"%cluster_nctarank", RankCount},
    {"%laneid", LaneId},
    {"%warpid", WarpId},
    {"%lanemask_lt", LaneMask, 1},
    {"%lanemask_eq", LaneMask, 2},
    {"%lanemask_le", LaneMask, 3},
    {"%lanemask_gt", LaneMask, 4},
    {"%lanemask_ge", LaneMask, 6},
    {"%smid", Multiprocessor},
    {"%nsmid", MultiprocessorCount},
    {"%dynamic_smem_size", DynamicSharedBytes},
    {"%clock", Clock},
    {"%clock64", Clock},
    {"%globaltimer", Clock},
    {"%globaltimer_lo", Clock},
};

template <class Number, class... Base>
bool parseAll(std::string_view text, Number& number, Base... base) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base...);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace

void Scopes::close() {
  const Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  for (const Branch& branch : scope.branches) {
    if (const auto label = scope.labels.find(branch.label); label != scope.labels.end()) {
      program_.code[branch.instruction].target = label->second;
    } else if (depth() == 0) {
      failToRead(branch.line, format("there is no label `$0`", branch.label));
    } else {
      scopes_.back().branches.push_back(branch);
    }
  }
}

void Scopes::declare(std::string_view name, const Symbol& symbol) {
  if (!scopes_.back().symbols.emplace(name, symbol).second) {
    lexer_.fail(format("`$0` is declared twice", name));
  }
}

void Scopes::declareRegisters(std::string_view prefix, int count, int bits) {
  scopes_.back().families[prefix] = {count, bits};
}

Reg Scopes::newRegister(std::string_view name) {
  program_.registerNames.emplace_back(name);
  return Reg(program_.registerNames.size() - 1);
}

std::optional<Symbol> Scopes::find(std::string_view name) {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    auto found = scope->symbols.find(name);
    int number = 0;
    for (size_t cut = name.size() - 1; found == scope->symbols.end() && parseAll(name.substr(cut), number); --cut) {
      const auto family = scope->families.find(name.substr(0, cut));
      if (family == scope->families.end() || number >= family->second.count) continue;
      found = scope->symbols.emplace(name, Symbol{.bits = family->second.bits}).first;
    }
    if (found == scope->symbols.end()) continue;
    Symbol& symbol = found->second;
    if (symbol.kind == Symbol::Kind::Register && symbol.reg == kSink) symbol.reg = newRegister(name);
    return symbol;
  }
  return std::nullopt;
}

Symbol Scopes::parseSymbol() {
  const int line = lexer_.peek().line;
  const std::string_view name = lexer_.name();
  const std::optional<Symbol> symbol = find(name);
  if (!symbol) failToRead(line, format("`$0` is not declared", name));
  return *symbol;
}

void Scopes::defineLabel(std::string_view name) {
  if (!scopes_.back().labels.emplace(name, int(program_.code.size())).second) {
    lexer_.fail(format("the label `$0` is defined twice", name));
  }
}

void Scopes::branchTo(std::string_view label) {
  scopes_.back().branches.push_back({label, int(program_.code.size()), lexer_.peek().line});
}

Operand Scopes::parseOperand() {
  if (lexer_.accept("[")) return parseAddress();
  if (lexer_.accept("{")) return parseList();
  Operand first = parseScalar();
  if (!lexer_.accept("|")) return first;
  return {.kind = Operand::Kind::List, .items = {std::move(first), parseScalar()}};
}

Operand Scopes::parseAddress() {
  Operand address{.kind = Operand::Kind::Address, .items = {parseScalar()}};
  address.value = parseOffset();
  if (lexer_.accept(",")) {
    lexer_.expect("{");
    for (Operand& coordinate : parseList().items) address.items.push_back(std::move(coordinate));
  }
  lexer_.expect("]");
  return address;
}

Operand Scopes::parseList() {
  Operand list{.kind = Operand::Kind::List};
  do list.items.push_back(parseScalar());
  while (lexer_.accept(","));
  lexer_.expect("}");
  return list;
}

Operand Scopes::parseScalar() {
  const bool negated = lexer_.accept("!");
  if (!lexer_.at(Token::Kind::Name)) {
    Operand number = parseNumber();
    if (number.kind == Operand::Kind::Integer) number.value += parseOffset();
    if (negated) number.value = number.value == 0;
    return number;
  }
  const Token name = lexer_.next();
  if (name.text == "_") return {.kind = Operand::Kind::Register, .writable = true};
  if (name.text == "WARP_SZ") return {.value = kWarpSize};
  const std::optional<Symbol> symbol = find(name.text);
  if (!symbol) return special(name);
  if (symbol->kind == Symbol::Kind::Register) {
    return {Operand::Kind::Register, symbol->reg, symbol->bits, 0, negated, true};
  }
  const uint64_t offset = symbol->offset + parseOffset();
  return symbol->kind == Symbol::Kind::Local ? Operand{.value = offset} : preset(symbol->base, int64_t(offset));
}

uint64_t Scopes::parseOffset() {
  uint64_t offset = 0;
  while (lexer_.accept("+") || lexer_.at("-")) offset += parseNumber().value;
  return offset;
}

Operand Scopes::parseNumber() {
  const bool inverted = lexer_.accept("~"), negative = lexer_.accept("-");
  if (!lexer_.at(Token::Kind::Number)) lexer_.failExpecting("an operand");
  const std::string_view text = lexer_.peek().text;
  const char form = text.size() > 2 && text[0] == '0' ? char(text[1] | ' ') : '\0';
  Operand real{.kind = Operand::Kind::Real, .bits = form == 'f' ? 32 : 64};
  if (form == 'f' || form == 'd') {
    if (text.size() != 2 + real.bits / 4 || !parseAll(text.substr(2), real.value, 16)) lexer_.failExpecting("a float");
  } else if (form != 'x' && text.find_first_of(".eE") != text.npos) {
    double value = 0;
    if (!parseAll(text, value)) lexer_.failExpecting("a float");
    real.value = std::bit_cast<uint64_t>(value);
  } else {
    const uint64_t value = negative ? -lexer_.integer() : lexer_.integer();
    return {.value = inverted ? ~value : value};
  }
  lexer_.next();
  real.value ^= uint64_t(negative) << (real.bits - 1);
  return real;
}

Operand Scopes::special(const Token& name) {
  for (const auto& row : kSpecialRegisters) {
    if (row.name != name.text) continue;
    if (row.kind > ClusterSize) return preset(row.kind, row.index);
    const int axis = lexer_.at(".x") ? 0 : lexer_.at(".y") ? 1 : lexer_.at(".z") ? 2 : -1;
    if (axis < 0) lexer_.failExpecting(".x, .y or .z");
    lexer_.next();
    return preset(row.kind, axis);
  }
  failToRead(name.line, format("`$0` is not declared", name.text));
}

Operand Scopes::preset(Preset::Kind kind, int64_t index) {
  Reg& reg = presets_[{kind, index}];
  if (reg == kSink) {
    reg = newRegister("a special register");
    program_.presets.push_back({kind, index, reg});
  }
  return {.kind = Operand::Kind::Register, .reg = reg};
}

}  // namespace tegula::sim
