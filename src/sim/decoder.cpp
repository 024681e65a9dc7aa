#include "sim/decoder.h"

#include <algorithm>
#include <utility>

namespace tegula::sim {
namespace {

constexpr std::pair<std::string_view, Space> kSpaces[] = {
    {"global", Space::Global},         {"shared", Space::Shared},
    {"shared::cta", Space::Shared},    {"shared::cluster", Space::ClusterShared},
    {"param", Space::Parameter},       {"param::entry", Space::Parameter},
    {"param::func", Space::Parameter}, {"local", Space::Local},
    {"const", Space::Constant},
};

const Rule* findRule(Rules rules, std::string_view mnemonic) {
  for (const Rule& rule : rules) {
    const size_t length = rule.opcode.size();
    if (mnemonic.starts_with(rule.opcode) && (mnemonic.size() == length || mnemonic[length] == '.')) return &rule;
  }
  return nullptr;
}

const Rule* findRule(std::string_view mnemonic) {
  const std::optional<Type> lastType = typeNamed(mnemonic.substr(mnemonic.rfind('.') + 1));
  const Rules arithmetic = lastType && lastType->isFloat() ? floatRules() : integerRules();
  for (const Rules rules :
       {arithmetic, moveRules(), memoryRules(), controlRules(), collectiveRules(), tensorMapRules(), barrierRules(),
        mbarrierRules(), bulkCopyRules(), asyncCopyRules(), mmaRules(), wgmmaRules()}) {
    if (const Rule* rule = findRule(rules, mnemonic)) return rule;
  }
  return nullptr;
}

}  // namespace

void decode(const Statement& statement, Instruction& instruction, Constants& constants) {
  const Rule* rule = findRule(statement.mnemonic);
  if (!rule) {
    failToRead(instruction.ptxLine, format("the simulator does not know the instruction `$0`", statement.mnemonic));
  }
  Decoder decoder(statement, rule->opcode.size(), instruction, constants);
  instruction.opcode = rule->opcode;
  instruction.action = rule->decode(decoder);
  decoder.finish();
}

uint64_t immediateBits(const Operand& number, Type type) {
  if (type.kind == Type::Kind::Predicate) return number.value != 0;
  if (number.kind != Operand::Kind::Real || number.bits == type.bits) return number.value;
  if (number.bits == 64) return std::bit_cast<uint32_t>(float(std::bit_cast<double>(number.value)));
  if (type.kind != Type::Kind::F64) return number.value;
  return std::bit_cast<uint64_t>(double(std::bit_cast<float>(uint32_t(number.value))));
}

Reg Constants::operator()(uint64_t value) {
  const auto [found, added] = rows_.try_emplace(value, ~Reg(program_.constants.size()));
  if (added) program_.constants.emplace_back().fill(value);
  return found->second;
}

Decoder::Decoder(const Statement& statement, size_t opcodeLength, Instruction& instruction, Constants& constants)
    : statement_(statement), instruction_(instruction), constants_(constants) {
  for (std::string_view rest = std::string_view(statement.mnemonic).substr(opcodeLength); !rest.empty();) {
    const size_t end = std::min(rest.find('.', 1), rest.size());
    modifiers_.push_back(rest.substr(1, end - 1));
    rest.remove_prefix(end);
  }
}

bool Decoder::has(std::string_view modifier) const {
  return std::find(modifiers_.begin(), modifiers_.end(), modifier) != modifiers_.end();
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

int Decoder::takeOne(Names modifiers) {
  for (const std::string_view& modifier : modifiers) {
    if (take(modifier)) return int(&modifier - modifiers.begin());
  }
  return -1;
}

int Decoder::requireOne(Names modifiers) {
  const int index = takeOne(modifiers);
  if (index < 0) fail(format("it needs one of .$0", join(modifiers, ", .")));
  return index;
}

void Decoder::ignore(Names modifiers) {
  for (const std::string_view modifier : modifiers) take(modifier);
}

std::string_view Decoder::takeStartingWith(std::string_view prefix) {
  for (const std::string_view modifier : modifiers_) {
    if (modifier.starts_with(prefix) && take(modifier)) return modifier.substr(prefix.size());
  }
  return {};
}

Type Decoder::type() {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Type> type = typeNamed(modifier); type && take(modifier)) return *type;
  }
  fail("it lacks a type that the simulator knows");
}

Type Decoder::valueType() {
  const Type value = type();
  require(value != kPredicate, "it does not take predicates");
  return value;
}

Space Decoder::space() {
  for (const std::string_view modifier : modifiers_) {
    for (const auto& [name, space] : kSpaces) {
      if (name == modifier && take(modifier)) return space;
    }
  }
  return Space::Generic;
}

int Decoder::vectorLength() { return 1 << (takeOne({"v2", "v4", "v8"}) + 1); }

Rounding Decoder::rounding() { return Rounding(std::max(takeOne({"rn", "rna", "rz", "rm", "rp"}), 0)); }

FloatMode Decoder::floatMode(Type type) {
  return {type, rounding(), take("ftz"), take("sat"), take("relu"), take("satfinite")};
}

bool Decoder::takeCacheHints() {
  ignore({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate", "L2::64B",
          "L2::128B", "L2::256B"});
  return take("L2::cache_hint");
}

const Operand& Decoder::peek() const {
  require(operandsLeft() > 0, "it has too few operands");
  return statement_.operands[next_];
}

const Operand& Decoder::nextOperand() {
  const Operand& operand = peek();
  ++next_;
  return operand;
}

std::span<const Operand> Decoder::nextList(int count) {
  const Operand& operand = nextOperand();
  const auto items = operand.kind == Operand::Kind::List ? std::span(operand.items) : std::span(&operand, 1);
  if (count != 0 && items.size() != count) {
    fail(format("operand $0 has $1 elements, not $2", next_, items.size(), count));
  }
  return items;
}

Reg Decoder::read(const Operand& operand, Type type) {
  if (operand.kind == Operand::Kind::Integer || operand.kind == Operand::Kind::Real) {
    return constant(immediateBits(operand, type));
  }
  if (operand.kind != Operand::Kind::Register || operand.negated || operand.reg == kSink) {
    fail(format("operand $0 must be a register or a number", next_));
  }
  instruction_.reads.push_back(operand.reg);
  return operand.reg;
}

Reg Decoder::write(const Operand& operand) {
  if (!operand.writable || operand.negated) fail(format("operand $0 must be a register that can be written", next_));
  instruction_.writes.push_back(operand.reg);
  return operand.reg;
}

Reg Decoder::result() { return write(nextList(1)[0]); }
Reg Decoder::source(Type type) { return read(nextList(1)[0], type); }

std::vector<Reg> Decoder::results(int count) {
  std::vector<Reg> regs;
  for (const Operand& item : nextList(count)) regs.push_back(write(item));
  return regs;
}

std::vector<Reg> Decoder::sources(Type type, int count) {
  std::vector<Reg> regs;
  for (const Operand& item : nextList(count)) regs.push_back(read(item, type));
  return regs;
}

Condition Decoder::condition() {
  Operand operand = nextOperand();
  const bool negated = std::exchange(operand.negated, false);
  return {read(operand, kPredicate), negated};
}

Address Decoder::address(std::vector<Reg>* coordinates) {
  const Operand& operand = nextOperand();
  if (operand.kind != Operand::Kind::Address || (operand.items.size() > 1) != (coordinates != nullptr)) {
    fail(format("operand $0 must be $1", next_, coordinates ? "[map, {coordinates}]" : "an address in brackets"));
  }
  for (size_t i = 1; coordinates && i < operand.items.size(); ++i) coordinates->push_back(read(operand.items[i], kB32));
  const Address address{read(operand.items[0], kB64), operand.value, lowMask(operand.items[0].bits)};
  if (operand.items[0].kind == Operand::Kind::Register && operand.items[0].bits == 64 && !coordinates) {
    instruction_.addressBase = address.base;
    instruction_.addressOffset = address.offset;
  }
  return address;
}

int64_t Decoder::integer(int64_t least, int64_t most) {
  const Operand& operand = nextOperand();
  const auto value = int64_t(operand.value);
  if (operand.kind != Operand::Kind::Integer || value < least || value > most) {
    fail(format("operand $0 must be an integer from $1 to $2", next_, least, most));
  }
  return value;
}

void Decoder::require(bool holds, std::string_view complaint) const {
  if (!holds) fail(complaint);
}

void Decoder::fail(std::string_view complaint) const {
  failToRead(instruction_.ptxLine, format("cannot simulate `$0`: $1", statement_.mnemonic, complaint));
}

void Decoder::finish() const {
  if (!modifiers_.empty()) fail(format("the simulator does not know .$0 here", modifiers_[0]));
  require(operandsLeft() == 0, "it has too many operands");
}

}  // namespace tegula::sim
