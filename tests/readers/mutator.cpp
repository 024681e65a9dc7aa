// Changes a text as a hasty editor would, by words and lines. Few texts with changed bytes get past a reader's start.
#include <algorithm>
#include <cctype>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): libFuzzer chooses the names
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

namespace {

constexpr const char* kNumbers[] = {
    "0",  "1",   "2",   "3",     "5",          "8",          "16", "32",
    "64", "100", "256", "65536", "2147483647", "4294967296", "-1", "9223372036854775807"};

bool isInWord(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_' || letter == '%'; }

// Words, and the single characters between them.
std::vector<std::string> piecesOf(std::string_view text) {
  std::vector<std::string> pieces;
  for (const char letter : text) {
    if (pieces.empty() || !isInWord(letter) || !isInWord(pieces.back()[0])) pieces.emplace_back();
    pieces.back() += letter;
  }
  return pieces;
}

int classOf(const std::string& word) { return word[0] == '%' ? 0 : std::isdigit(uint8_t(word[0])) != 0 ? 1 : 2; }

std::string withWordChanged(std::string text, std::mt19937& random) {
  std::vector<std::string> pieces = piecesOf(text);
  std::vector<std::string*> words;
  for (std::string& piece : pieces) {
    if (isInWord(piece[0])) words.push_back(&piece);
  }
  if (words.empty()) return text;
  std::string* chosen = words[random() % words.size()];
  std::erase_if(words, [&](const std::string* word) { return classOf(*word) != classOf(*chosen); });
  const std::string from = *chosen;
  const std::string to =
      classOf(from) == 1 ? kNumbers[random() % std::size(kNumbers)] : *words[random() % words.size()];
  *chosen = to;
  if (random() % 3 == 0) std::ranges::replace(pieces, from, to);
  std::string changed;
  for (const std::string& piece : pieces) changed += piece;
  return changed;
}

std::string withLineMovedOrDropped(std::string text, std::mt19937& random) {
  const auto startOfLine = [&] { return text.rfind('\n', random() % (text.size() + 1)) + 1; };
  const size_t start = startOfLine();
  const std::string line = text.substr(start, text.find('\n', start) + 1 - start);
  text.erase(start, line.size());
  return random() % 2 == 0 ? text : text.insert(startOfLine(), line);
}

// Drops an attribute, or gives it to another op as well.
std::string withAttributeMoved(std::string text, std::mt19937& random) {
  size_t sign = text.find('=', random() % (text.size() + 1));
  while (sign != std::string::npos && (sign == 0 || !isInWord(text[sign - 1]))) sign = text.find('=', sign + 1);
  if (sign == std::string::npos) return text;
  const size_t start = text.rfind(' ', sign);
  const size_t end = text.find_first_of(" \n", text[sign + 1] == '[' ? text.find(']', sign) : sign);
  if (start == std::string::npos || end == std::string::npos) return text;
  if (random() % 2 == 0) return text.erase(start, end - start);
  const size_t place = std::min(text.find(" : ", random() % text.size()), text.size());
  return text.insert(place, text.substr(start, end - start));
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  std::mt19937 random(seed);
  const unsigned choice = random() % 8;
  if (choice == 0) return LLVMFuzzerMutate(data, size, room);
  std::string text(data, data + size);
  text = (choice == 1 ? withLineMovedOrDropped : choice == 2 ? withAttributeMoved : withWordChanged)(text, random);
  return text.copy(reinterpret_cast<char*>(data), room);
}
// NOLINTEND(readability-identifier-naming)
