#include "runtime/cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "runtime/cache_folder.h"
#include "runtime/digest.h"
#include "support/files.h"
#include "support/format.h"

namespace tegula {
namespace {

constexpr int kFormat = 1;

// The record's digest is taken with this in its place.
const std::string kUnsigned;

void warnOnce(const std::string& message) {
  static std::atomic_flag warned;
  if (!warned.test_and_set()) std::fprintf(stderr, "tegula: warning: %s\n", message.c_str());
}

}  // namespace

CacheEntry::CacheEntry(std::string folder, const std::string& name)
    : cache_(folder.substr(0, folder.rfind('/'))),
      folder_(std::move(folder)),
      stem_(format("$0/$1.", folder_, fileNameOf(name))),
      limit_(cacheLimit()) {
  const std::optional<std::string> text = readTrustedFile(pathOf("json"));
  if (!text && errno == EPERM) warnOnce(format("$0 is not used, since another user can write it", folder_));
  if (!text) return;
  try {
    Json record = Json::parse(*text);
    const std::string claimed = record.at("digest").text();
    if (record.at("format").integer() != kFormat || digest(record.set("digest", kUnsigned).print()) != claimed) return;
    stages_ = record.at("stages");
    record_ = std::move(record);
    utimensat(AT_FDCWD, folder_.c_str(), nullptr, 0);  // the time of its last use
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
  if (folder_.empty()) return;
  store(stage, content);
  stages_.set(stage, digest(content));
}

void CacheEntry::commit() const {
  if (folder_.empty()) return;
  Json record = record_;
  record.set("format", kFormat).set("stages", stages_).set("digest", kUnsigned);
  store("json", record.set("digest", digest(record.print())).print());
}

void CacheEntry::store(std::string_view extension, std::string_view content) const {
  // Pruning, here or in another process, may take the folder away at any time.
  for (int attempt = 0; attempt < 2; ++attempt) {
    if (makeFolder(folder_) && writeFile(pathOf(extension), content))
      return chargeCache(cache_, content.size(), limit_);
    if (errno != ENOENT) break;
  }
  const char* cause = std::strerror(errno);
  warnOnce(format("kernels are not cached, since $0 cannot be written: $1", folder_, cause));
}

}  // namespace tegula
