// The only file that includes nlohmann/json, which is slow to compile.
#include <nlohmann/json.hpp>

#include "runtime/records/json.h"

namespace tegula {
namespace {

using Parsed = nlohmann::ordered_json;

constexpr int kMaxDepth = 16;

// A file's name need not be UTF-8, and the library takes nothing else. So each byte beyond ASCII passes through it as
// a character for private use, U+F780 to U+F7FF, whose encoding starts with one of these and ends with its low 6 bits.
constexpr std::string_view kByteMarks[] = {"\xEF\x9E", "\xEF\x9F"};
constexpr uint8_t kBeyondAscii = 0x80, kSecondHalf = 0x40;

std::string withBytesMarked(std::string_view text) {
  std::string marked;
  marked.reserve(text.size());
  for (const uint8_t byte : text) {
    if (byte >= kBeyondAscii) marked += kByteMarks[(byte & kSecondHalf) != 0];
    marked += char(byte >= kBeyondAscii ? byte & ~kSecondHalf : byte);
  }
  return marked;
}

std::string withBytesRestored(std::string_view marked) {
  std::string text;
  for (; !marked.empty(); marked.remove_prefix(1)) {
    const bool isInSecondHalf = marked.starts_with(kByteMarks[1]);
    if (isInSecondHalf || marked.starts_with(kByteMarks[0])) marked.remove_prefix(kByteMarks[0].size());
    text += char(isInSecondHalf ? marked[0] | kSecondHalf : marked[0]);
  }
  return text;
}

Json converted(const Parsed& parsed) {
  if (parsed.is_string()) return withBytesRestored(parsed.get_ref<const std::string&>());
  if (parsed.is_array()) {
    std::vector<Json> items;
    items.reserve(parsed.size());
    for (const Parsed& item : parsed) items.push_back(converted(item));
    return items;
  }
  if (parsed.is_object()) {
    Json object;
    for (const auto& [key, value] : parsed.get_ref<const Parsed::object_t&>()) {
      object.set(withBytesRestored(key), converted(value));
    }
    return object;
  }
  const bool isTooLarge = parsed.is_number_unsigned() && parsed.get<uint64_t>() > INT64_MAX;
  if (!parsed.is_number_integer() || isTooLarge) throw BadJson();
  return parsed.get<int64_t>();
}

}  // namespace

Json Json::parse(std::string_view text) {
  const auto limitDepth = [](int depth, Parsed::parse_event_t, const Parsed&) {
    return depth < kMaxDepth ? true : throw BadJson();
  };
  try {
    return converted(Parsed::parse(withBytesMarked(text), limitDepth));
  } catch (const Parsed::exception&) {
    throw BadJson();
  }
}

}  // namespace tegula
