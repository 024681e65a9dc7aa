#include "sim/declarations.h"

#include <algorithm>
#include <cstring>

namespace tegula::sim {
namespace {

constexpr int64_t kMostVariableBytes = 1 << 28, kMostLocalBytes = 512 << 10;

}  // namespace

int64_t allocate(int64_t& used, int64_t bytes, int64_t alignment) {
  const int64_t offset = alignUp(used, alignment);
  used = offset + bytes;
  return offset;
}

Declarator Declarations::parseDeclarator() {
  Declarator declarator;
  int length = 1;
  bool pointer = false;  // then a space and an alignment speak of what it points to
  while (lexer_.at(Token::Kind::Dotted)) {
    const std::string_view word = lexer_.next().text;
    if (const std::optional<Type> type = typeNamed(word.substr(1))) {
      declarator.type = *type;
      declarator.elementBytes = std::max(type->bytes(), 1);
    } else if (word == ".align") {
      const int alignment = lexer_.count();
      if (!isPowerOfTwo(alignment) || alignment > 4096) lexer_.fail("an alignment must be a power of two up to 4096");
      if (!pointer) declarator.alignment = alignment;
    } else if (word == ".v2" || word == ".v4") {
      length = word[2] - '0';
    } else if (word == ".ptr") {
      pointer = true;
    } else if (!pointer) {
      lexer_.fail(format("the simulator does not know `$0` in a declaration", word));
    }
  }
  if (declarator.elementBytes == 0) lexer_.failExpecting("a type");
  declarator.elementBytes *= length;
  declarator.alignment = std::max(declarator.alignment, declarator.elementBytes);
  return declarator;
}

int64_t Declarations::parseExtents(const Declarator& declarator) {
  int64_t bytes = declarator.elementBytes;
  while (lexer_.accept("[")) {
    bytes *= lexer_.at("]") ? 0 : lexer_.count();
    if (bytes > kMostVariableBytes) lexer_.fail("this variable is too large");
    lexer_.expect("]");
  }
  return bytes;
}

void Declarations::parseRegisters() {
  const Declarator declarator = parseDeclarator();
  const int bits = declarator.type.bits * declarator.type.count;
  if (declarator.elementBytes > ceilDiv(bits, 8)) lexer_.fail("the simulator has no vector registers");
  do {
    const std::string_view name = lexer_.name();
    if (lexer_.accept("<")) {
      scopes_.declareRegisters(name, lexer_.count(), bits);
      lexer_.expect(">");
    } else {
      scopes_.declare(name, {.bits = bits});
    }
  } while (lexer_.accept(","));
  lexer_.expect(";");
}

int64_t Declarations::allocateLocal(int64_t bytes, int64_t alignment) {
  const int64_t offset = allocate(program_.localBytes, bytes, alignment);
  if (program_.localBytes > kMostLocalBytes) lexer_.fail("a thread has at most 512 KiB of local memory");
  return offset;
}

void Declarations::parseVariables(std::string_view space, bool external) {
  const Declarator declarator = parseDeclarator();
  do parseVariable(space, declarator, external);
  while (lexer_.accept(","));
  lexer_.expect(";");
}

void Declarations::parseVariable(std::string_view space, const Declarator& declarator, bool external) {
  const std::string_view name = lexer_.name();
  Symbol symbol{.kind = Symbol::Kind::Addressed, .bytes = parseExtents(declarator)};
  if (space == ".local" || space == ".param") {
    symbol.kind = Symbol::Kind::Local;
    symbol.offset = allocateLocal(symbol.bytes, declarator.alignment);
  } else if (space == ".shared" && external) {
    symbol.base = Preset::Kind::DynamicShared;
    program_.dynamicSharedAlignment = std::max(program_.dynamicSharedAlignment, declarator.alignment);
  } else if (space == ".shared") {
    symbol.base = Preset::Kind::StaticShared;
    symbol.offset = allocate(program_.staticSharedBytes, symbol.bytes, declarator.alignment);
  } else {
    if (external) lexer_.fail(format("`$0` is defined in another module", name));
    symbol.offset = alignUp(int64_t(program_.variables.size()), declarator.alignment);
    program_.variables.resize(symbol.offset);
    if (lexer_.accept("=")) parseInitializer(declarator.type);
    const int64_t given = int64_t(program_.variables.size()) - symbol.offset;
    if (symbol.bytes != 0 && given > symbol.bytes) lexer_.fail(format("`$0` has too many initial values", name));
    program_.variables.resize(symbol.offset + std::max(symbol.bytes, given));
  }
  scopes_.declare(name, symbol);
}

// Appends the values to the module's variables.
void Declarations::parseInitializer(Type type) {
  if (type.bytes() == 0) lexer_.fail("a predicate has no initial value");
  int depth = 0;
  do {
    while (lexer_.accept("{")) ++depth;
    const auto at = int64_t(program_.variables.size());
    program_.variables.resize(at + type.bytes());
    if (lexer_.at(Token::Kind::Name)) {
      const bool generic = lexer_.accept("generic") && lexer_.accept("(");
      const Symbol target = scopes_.parseSymbol();
      if (generic) lexer_.expect(")");
      if (target.kind != Symbol::Kind::Addressed || target.base != Preset::Kind::Variables || type.bits != 64) {
        lexer_.fail("an initial address must be a global variable's, in 64 bits");
      }
      program_.relocations.push_back({at, target.offset + (lexer_.accept("+") ? lexer_.count() : 0)});
    } else {
      const uint64_t bits = immediateBits(scopes_.parseNumber(), type);
      std::memcpy(program_.variables.data() + at, &bits, type.bytes());
    }
    while (depth > 0 && lexer_.accept("}")) --depth;
  } while (depth > 0 && lexer_.accept(","));
  if (depth > 0) lexer_.failExpecting("`}`");
}

}  // namespace tegula::sim
