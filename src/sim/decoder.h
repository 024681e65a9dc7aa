// Turns one parsed statement into an Action. Whatever modifier or operand a rule does not take is an error.
#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "sim/program.h"
#include "sim/types.h"

namespace tegula::sim {

struct Operand {
  enum class Kind { Register, Integer, Real, List, Address };
  Kind kind = Kind::Integer;
  Reg reg = kSink;
  int bits = 64;         // as a register was declared; of a Real, 32 or 64
  uint64_t value = 0;    // a number's bits, or an address's offset
  bool negated = false;  // !p
  bool writable = false;
  std::vector<Operand> items;  // {a, b} or a|b; of an address, its base and then a tensor's coordinates
};

struct Statement {
  std::string mnemonic;
  std::vector<Operand> operands;
};

// [base + offset]
struct Address {
  Reg base;
  uint64_t offset;
  uint64_t mask;  // the base's bits
};

// A predicate operand, which may be negated.
struct Condition {
  Reg reg;
  bool negated;
};

// Gives each distinct immediate one row.
class Constants {
 public:
  explicit Constants(Program& program) : program_(program) {}
  Reg operator()(uint64_t value);

 private:
  Program& program_;
  std::unordered_map<uint64_t, Reg> rows_;
};

class Decoder {
 public:
  using Names = std::initializer_list<std::string_view>;

  Decoder(const Statement& statement, size_t opcodeLength, Instruction& instruction, Constants& constants);

  // Modifiers, in any order but that types and spaces come in theirs.
  bool has(std::string_view modifier) const;
  bool take(std::string_view modifier);
  int takeOne(Names modifiers);  // its index, or -1
  int requireOne(Names modifiers);
  void ignore(Names modifiers);
  std::string_view takeStartingWith(std::string_view prefix);  // the rest of it; empty where there is none
  Type type();
  Type valueType();  // not a predicate
  Space space();
  int vectorLength();
  Rounding rounding();
  FloatMode floatMode(Type type);
  bool takeCacheHints();  // true where a cache policy is the last operand

  // Operands, from left to right.
  size_t operandsLeft() const { return statement_.operands.size() - next_; }
  const Operand& peek() const;
  Reg result();
  Reg source(Type type = kB64);
  std::vector<Reg> results(int count = 0);  // a list or a single one; 0 takes any number
  std::vector<Reg> sources(Type type, int count = 0);
  Condition condition();
  Address address(std::vector<Reg>* coordinates = nullptr);
  int64_t integer(int64_t least, int64_t most);
  Reg constant(uint64_t value) { return constants_(value); }

  void setRole(Instruction::Role role) { instruction_.role = role; }
  void require(bool holds, std::string_view complaint) const;
  [[noreturn]] void fail(std::string_view complaint) const;
  void finish() const;

 private:
  const Operand& nextOperand();
  std::span<const Operand> nextList(int count);
  Reg read(const Operand& operand, Type type);
  Reg write(const Operand& operand);

  const Statement& statement_;
  Instruction& instruction_;
  Constants& constants_;
  std::vector<std::string_view> modifiers_;
  size_t next_ = 0;
};

struct Rule {
  std::string_view opcode;  // the first rule whose opcode begins the mnemonic is taken
  Action (*decode)(Decoder&);
};
using Rules = std::span<const Rule>;

// One for each file of instructions/.
Rules integerRules();
Rules floatRules();  // for mnemonics that end in a float type
Rules moveRules();
Rules controlRules();
Rules memoryRules();
Rules collectiveRules();
Rules barrierRules();
Rules mbarrierRules();
Rules asyncCopyRules();
Rules bulkCopyRules();
Rules tensorMapRules();
Rules mmaRules();
Rules wgmmaRules();

void decode(const Statement& statement, Instruction& instruction, Constants& constants);

// The bits of a number as an operand or initializer of this type.
uint64_t immediateBits(const Operand& number, Type type);

}  // namespace tegula::sim
