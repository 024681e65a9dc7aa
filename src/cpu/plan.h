// A prepared function: a list of steps over buffers that lie at fixed places in one arena.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace tegula::cpu {

// Holds the elements of a value in row-major order.
enum class Buffer : int {};
using Buffers = std::vector<Buffer>;

class Frame;
using Step = std::function<void(Frame&)>;

struct Steps {
  std::vector<Step> list;
  int64_t work = 0;  // roughly, the elements that one pass touches

  void operator()(Frame& frame) const {
    for (const Step& step : list) step(frame);
  }
};

inline constexpr size_t kBufferAlignment = 64;

struct Plan {
  struct Parameter {
    std::string name;
    Buffer buffer;
    bool isPointer;
  };

  std::string name;
  std::vector<Parameter> parameters;
  Steps prologue;  // computes what all programs share, once on each thread
  Steps body;
  std::vector<size_t> offsets;  // of each buffer
  size_t arenaBytes = 0;
  bool mayWait = false;  // whether one program might wait for another
};

}  // namespace tegula::cpu
