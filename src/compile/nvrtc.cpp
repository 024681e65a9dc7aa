#include "compile/nvrtc.h"

#include <dlfcn.h>

#include <cstdlib>
#include <vector>

#include "support/error.h"

namespace tegula {
namespace {

using Program = struct OpaqueProgram*;

std::vector<std::string> candidates(std::span<const std::string> folders) {
  std::vector<std::string> prefixes, paths;
  for (const char* name : {"CUDA_HOME", "CUDA_PATH"}) {
    const char* toolkit = std::getenv(name);
    if (toolkit && *toolkit)
      prefixes.insert(prefixes.end(), {format("$0/lib64/", toolkit), format("$0/lib/", toolkit)});
  }
  prefixes.insert(prefixes.end(), {"", "/usr/local/cuda/lib64/", "/usr/local/cuda/lib/"});
  for (const std::string& folder : folders) prefixes.push_back(folder + "/");
  for (const std::string& prefix : prefixes) {
    for (const char* version : {".13", ".12", ""}) paths.push_back(prefix + "libnvrtc.so" + version);
  }
  return paths;
}

NvrtcLibrary identify(void* library) {
  const auto version = reinterpret_cast<int (*)(int*, int*)>(dlsym(library, "nvrtcVersion"));
  int major = 0, minor = 0;
  Dl_info file{};
  if (!version || version(&major, &minor) != 0 || dladdr(reinterpret_cast<void*>(version), &file) == 0) return {};
  return {file.dli_fname, format("$0.$1", major, minor)};
}

// NVRTC opens this by its bare name, which does not lead to the folder of a Python package unless it is open already.
void openBuiltinsBeside(void* library) {
  const auto [file, version] = identify(library);
  const std::string folder = file.substr(0, file.rfind('/') + 1);
  dlopen(format("$0libnvrtc-builtins.so.$1", folder, version).c_str(), RTLD_NOW | RTLD_LOCAL);
}

// It is never closed, so opening it again is cheap.
void* openLibrary(const std::string& path, std::span<const std::string> folders) {
  for (const std::string& each : path.empty() ? candidates(folders) : std::vector{path}) {
    void* library = dlopen(each.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!library) continue;
    openBuiltinsBeside(library);
    return library;
  }
  throw UserError(nullptr, "cannot open NVRTC$0", path.empty() ? "" : format(": $0", dlerror()))
      .help("install the CUDA toolkit or the package nvidia-cuda-nvrtc, or set TEGULA_NVRTC_PATH");
}

class Compilation {
 public:
  Compilation(void* library, const std::string& source)
      : library_(library), destroy_(find<Program*>("nvrtcDestroyProgram")) {
    require("nvrtcCreateProgram", &program_, source.c_str(), "libdevice.cu", 0, nullptr, nullptr);
  }
  Compilation(const Compilation&) = delete;
  ~Compilation() { destroy_(&program_); }

  std::string ptx() const {
    const char* options[] = {"-arch=compute_80", "-rdc=true"};
    if (find<Program, int, const char**>("nvrtcCompileProgram")(program_, std::size(options), options) != 0) {
      throw UserError(nullptr, "NVRTC failed:\n$0", text("nvrtcGetProgramLog"));
    }
    return text("nvrtcGetPTX");
  }

 private:
  template <class... Arguments>
  using Function = int (*)(Arguments...);

  template <class... Arguments>
  Function<Arguments...> find(const std::string& symbol) const {
    if (void* address = dlsym(library_, symbol.c_str())) return reinterpret_cast<Function<Arguments...>>(address);
    throw UserError(nullptr, "the library opened as NVRTC lacks $0", symbol);
  }

  template <class... Arguments>
  void require(const std::string& symbol, Arguments... arguments) const {
    const int result = find<Arguments...>(symbol)(arguments...);
    if (result != 0) throw UserError(nullptr, "$0 failed with error $1", symbol, result);
  }

  std::string text(const std::string& getter) const {
    size_t size = 0;
    require(getter + "Size", program_, &size);
    std::vector<char> letters(size + 1);
    require(getter, program_, letters.data());
    return letters.data();
  }

  void* library_;
  Function<Program*> destroy_;
  Program program_ = nullptr;
};

}  // namespace

std::string compileWithNvrtc(const std::string& source, const std::string& path, std::span<const std::string> folders) {
  return Compilation(openLibrary(path, folders), source).ptx();
}

NvrtcLibrary findNvrtc(const std::string& path, std::span<const std::string> folders) {
  return identify(openLibrary(path, folders));
}

}  // namespace tegula
