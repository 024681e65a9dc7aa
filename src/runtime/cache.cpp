#include "runtime/cache.h"

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "runtime/digest.h"
#include "support/files.h"

namespace tegula {
namespace {

constexpr int kFormat = 1;
constexpr size_t kLongestName = 200;  // file systems stop at 255 bytes

// The record's digest is taken with this in its place.
const std::string kUnsigned;

}  // namespace

CacheEntry::CacheEntry(std::string folder, const std::string& name)
    : folder_(std::move(folder)), stem_(folder_ + "/" + name.substr(0, kLongestName) + ".") {
  const std::optional<std::string> text = readFile(pathOf("json"));
  if (!text) return;
  try {
    Json record = Json::parse(*text);
    const std::string claimed = record.at("digest").text();
    if (record.at("format").integer() != kFormat || digest(record.set("digest", kUnsigned).print()) != claimed) return;
    stages_ = record.at("stages");
    record_ = std::move(record);
  } catch (const BadJson&) {
    clear();
  }
}

std::optional<std::string> CacheEntry::read(std::string_view stage) const {
  const Json* expected = stages_.find(stage);
  if (!expected) return std::nullopt;
  std::optional<std::string> content = readFile(pathOf(stage));
  if (content && digest(*content) != expected->text()) return std::nullopt;
  return content;
}

void CacheEntry::write(std::string_view stage, std::string_view content) {
  store(stage, content);
  stages_.set(stage, digest(content));
}

void CacheEntry::commit() const {
  Json record = record_;
  record.set("format", kFormat).set("stages", stages_).set("digest", kUnsigned);
  store("json", record.set("digest", digest(record.print())).print());
}

void CacheEntry::store(std::string_view extension, std::string_view content) const {
  if (makeFolder(folder_) && writeFile(pathOf(extension), content)) return;
  static std::atomic_flag warned;
  if (warned.test_and_set()) return;
  std::fprintf(stderr, "tegula: warning: kernels are not cached, since %s cannot be written: %s\n", folder_.c_str(),
               std::strerror(errno));
}

}  // namespace tegula
