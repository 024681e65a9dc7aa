// The keys of dumped stages are digests of what this prints, so its layout and its escapes are part of their format.
#include "runtime/records/json.h"

#include <algorithm>

namespace tegula {
namespace {

constexpr int kDepthOnLines = 2;  // objects this deep are printed on one line

void require(bool condition) {
  if (!condition) throw BadJson();
}

void printText(std::string& out, std::string_view text) {
  out += '"';
  for (const char letter : text) {
    if (letter == '\n') {
      out += "\\n";
    } else if (uint8_t(letter) < 0x20) {
      out += {'\\', 'u', '0', '0', char('0' + letter / 16), "0123456789abcdef"[letter % 16]};
    } else {
      if (letter == '"' || letter == '\\') out += '\\';
      out += letter;
    }
  }
  out += '"';
}

}  // namespace

std::string Json::print() const {
  std::string out;
  print(out, 0);
  return out + '\n';
}

std::string Json::printOnOneLine() const {
  std::string out;
  print(out, kDepthOnLines);
  return out + '\n';
}

void Json::print(std::string& out, int depth) const {
  if (kind_ == Kind::Integer) {
    out += std::to_string(integer_);
  } else if (kind_ == Kind::Text) {
    printText(out, text_);
  } else {
    const bool isObject = kind_ == Kind::Object;
    const bool onLines = isObject && depth < kDepthOnLines;
    out += isObject ? '{' : '[';
    for (size_t i = 0; i < items_.size(); ++i) {
      if (i > 0) out += onLines ? "," : ", ";
      if (onLines) out += '\n' + std::string(2 * depth + 2, ' ');
      if (isObject) printText(out, keys_[i]), out += ": ";
      items_[i].print(out, depth + 1);
    }
    if (onLines) out += '\n' + std::string(2 * depth, ' ');
    out += isObject ? '}' : ']';
  }
}

int64_t Json::integer() const {
  require(kind_ == Kind::Integer);
  return integer_;
}

const std::string& Json::text() const {
  require(kind_ == Kind::Text);
  return text_;
}

const std::vector<Json>& Json::items() const {
  require(kind_ == Kind::List);
  return items_;
}

const Json* Json::find(std::string_view key) const {
  const auto found = std::ranges::find(keys_, key);
  return found == keys_.end() ? nullptr : &items_[found - keys_.begin()];
}

const Json& Json::at(std::string_view key) const {
  const Json* value = find(key);
  require(value != nullptr);
  return *value;
}

Json& Json::set(std::string_view key, Json value) {
  require(kind_ == Kind::Object);
  const size_t index = std::ranges::find(keys_, key) - keys_.begin();
  if (index == keys_.size()) keys_.emplace_back(key), items_.emplace_back();
  items_[index] = std::move(value);
  return *this;
}

}  // namespace tegula
