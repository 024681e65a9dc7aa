#include "cuda/module.h"

#include <algorithm>
#include <vector>

#include "cuda/tensor_map.h"
#include "support/error.h"

namespace tegula::cuda {
namespace {

constexpr size_t kLogBytes = 16 * 1024;
constexpr unsigned kPortableAndMapped = 1 | 2;

// The driver takes an option's number in the place of a pointer.
void* asOption(size_t number) { return reinterpret_cast<void*>(number); }

bool refusesImage(Result result) {
  return result == kInvalidImage || result == kNoBinaryForGpu || result == kInvalidPtx ||
         result == kUnsupportedPtxVersion || result == kInvalidSource;
}

// Uninitialized room for a launch, on the stack unless it needs more than nearly any does.
template <class Item, size_t Usual>
class Buffer {
 public:
  explicit Buffer(size_t size) : many_(size > Usual ? size : 0) {}
  Item* data() { return many_.empty() ? few_ : many_.data(); }

 private:
  Item few_[Usual];
  std::vector<Item> many_;
};

}  // namespace

Module::Module(const Gpu& gpu, const std::string& image, const LaunchPlan& plan) : gpu_(gpu), plan_(plan) {
  if (plan.sharedBytes > gpu.sharedBytesPerBlock) {
    throw OutOfResources(nullptr, "shared memory", plan.sharedBytes, gpu.sharedBytesPerBlock);
  }
  const ContextScope scope(gpu);
  const std::string action = format("load $0", plan.entry);
  module_.emplace(gpu, load(image));
  check(driver().findFunction(&function_, module_->handle(), plan.entry.c_str()), action);
  if (const int limit = attribute(FunctionAttribute::MaxThreads); plan.threads > limit) {
    throw OutOfResources(nullptr, "threads", plan.threads, limit);
  }
  if (plan.sharedBytes > attribute(FunctionAttribute::MaxDynamicSharedBytes)) {
    check(driver().configureFunction(function_, FunctionAttribute::MaxDynamicSharedBytes, plan.sharedBytes), action);
  }
}

ModuleHandle Module::load(const std::string& image) {
  std::vector<char> info(kLogBytes + 1), errors(kLogBytes + 1);
  using enum JitOption;
  JitOption options[] = {InfoLog, InfoLogSize, ErrorLog, ErrorLogSize, Verbose, LineInfo};
  void* values[] = {info.data(), asOption(kLogBytes), errors.data(), asOption(kLogBytes), asOption(1), asOption(1)};
  const unsigned count = image.starts_with("\177ELF") ? 0 : std::size(options);

  ModuleHandle module = nullptr;
  const Result result =
      driver().loadModule(&module, image.c_str(), count, count ? options : nullptr, count ? values : nullptr);
  if (refusesImage(result)) {
    const char* cause = "";
    driver().errorText(result, &cause);
    throw UserError(ErrorKind::Assembler, nullptr,
                    format("the driver refused $0: $1\n$2", plan_.entry, cause, errors.data()));
  }
  check(result, format("load $0", plan_.entry));
  report_ = info.data();
  return module;
}

void Module::pointAtHost(const char* variable, void* memory, size_t bytes) const {
  const ContextScope scope(gpu_);
  if (driver().mapHostMemory(memory, bytes, kPortableAndMapped) != kSuccess) return;
  const Address mapped = addressFrom(gpu_, reinterpret_cast<Address>(memory)).value_or(0);
  const std::string action = format("set $0 in $1", variable, plan_.entry);
  Address address = 0;
  size_t size = 0;
  check(driver().findVariable(&address, &size, module_->handle(), variable), action);
  check(driver().copyIn(address, &mapped, sizeof mapped), action);
  check(driver().synchronize(), action);  // the launch need not be on the copy's stream
}

int Module::attribute(FunctionAttribute which) const {
  const ContextScope scope(gpu_);
  int value = 0;
  check(driver().functionAttribute(&value, which, function_), "query a kernel");
  return value;
}

void Module::launch(Grid grid, std::span<const uint64_t> arguments, std::span<const TensorMapValues> maps,
                    Stream stream) const {
  TEGULA_CHECK(arguments.size() == plan_.parameters.size() && maps.size() == plan_.maps.size());
  const ContextScope scope(gpu_);
  module_->beforeLaunchOn(stream);
  Buffer<void*, 64> addresses(arguments.size() + maps.size() + grid.size());
  Buffer<TensorMap, 8> encoded(maps.size());

  // The host is little-endian, so a word's address is that of its low bytes.
  void** next = addresses.data();
  for (const uint64_t& word : arguments) *next++ = const_cast<uint64_t*>(&word);
  for (size_t i = 0; i < maps.size(); ++i) {
    encodeTensorMap(plan_.maps[i], maps[i], encoded.data()[i]);
    *next++ = encoded.data() + i;
  }
  for (uint32_t& extent : grid) *next++ = &extent;  // only a persistent kernel has these parameters

  const Result result = enqueue(plan_.blocksFor(grid, gpu_.multiprocessors), addresses.data(), stream);
  if (result != kSuccess) fail(result, format("launch $0", plan_.entry));
}

Result Module::enqueue(Grid grid, void** arguments, Stream stream) const {
  const unsigned threads = plan_.threads, sharedBytes = plan_.sharedBytes;
  if (!plan_.cooperative && !plan_.dependentLaunch) {
    return driver().launch(function_, grid[0], grid[1], grid[2], threads, 1, 1, sharedBytes, stream, arguments,
                           nullptr);
  }
  LaunchAttribute attributes[2];
  unsigned count = 0;
  if (plan_.cooperative) attributes[count++] = {LaunchAttribute::Id::Cooperative, {1}};
  if (plan_.dependentLaunch) attributes[count++] = {LaunchAttribute::Id::DependentLaunch, {1}};
  const LaunchConfig config{{grid[0], grid[1], grid[2]}, {threads, 1, 1}, sharedBytes, stream, attributes, count};
  return driver().launchWith(&config, function_, arguments, nullptr);
}

}  // namespace tegula::cuda
