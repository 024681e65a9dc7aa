// NVIDIA's run-time compiler of CUDA C++. It is opened on first use, so that building and importing need no toolkit.
#pragma once

#include <span>
#include <string>

namespace tegula {

// The PTX of `source`, for every GPU that Tegula supports. Device functions are kept though nothing calls them.
//
// Opens the library at `path`, or where that is empty looks under CUDA_HOME and CUDA_PATH, in the system's places, in
// /usr/local/cuda and then in `folders`. Throws a UserError without a place if there is none, or if it refuses.
std::string compileWithNvrtc(const std::string& source, const std::string& path, std::span<const std::string> folders);

struct NvrtcLibrary {
  std::string file, version;
};

// The library that `compileWithNvrtc` would open. Throws as that does.
NvrtcLibrary findNvrtc(const std::string& path, std::span<const std::string> folders);

}  // namespace tegula
