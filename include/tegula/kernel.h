// Compiling and launching. Include tegula/tegula.h, not this.
#pragma once

#include <functional>
#include <memory>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "tegula/tensor.h"

namespace tegula::v1 {

// The message names the cause, and the line where there is one.
class TEGULA_API Error : public std::runtime_error {
 public:
  enum class Kind : uint8_t { compilation, launch, execution, out_of_resources, assembler, driver, internal };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

constexpr int64_t cdiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

struct Grid {
  template <std::integral X, std::integral Y = int, std::integral Z = int>
  Grid(X x, Y y = 1, Z z = 1) : extents{int64_t(x), int64_t(y), int64_t(z)} {}

  int64_t extents[3];
};

struct Options {
  std::string device = {};  // for host arrays: "cpu", "sim", "sim:sm_80" or "cuda"; by default, TEGULA_DEVICE
  void* stream = nullptr;   // a CUstream or cudaStream_t
  int num_warps = 4;
  int num_stages = 3;
  int maxnreg = 0;  // no limit
  bool enable_fp_fusion = true;
  bool debug = false;  // makes tl::device_assert live
};

template <Arithmetic T>
constexpr language::dtype dtype_of() {
  using enum language::dtype;
  static_assert(sizeof(T) <= 8);
  if (std::same_as<T, bool>) return int1;
  if (std::floating_point<T>) return sizeof(T) == 4 ? float32 : float64;
  if (std::is_signed_v<T>) return sizeof(T) == 1 ? int8 : sizeof(T) == 2 ? int16 : sizeof(T) == 4 ? int32 : int64;
  return sizeof(T) == 1 ? uint8 : sizeof(T) == 2 ? uint16 : sizeof(T) == 4 ? uint32 : uint64;
}

// A view of memory. Vectors, spans and the like need none: this is for the GPU's memory, and for types that C++ lacks.
struct Array {
  enum class Place : uint8_t { host, gpu, nowhere };

  static Array on_host(void* data, size_t count, language::dtype type) { return {data, count, type, Place::host}; }
  static Array on_gpu(void* data, language::dtype type) { return {data, 0, type, Place::gpu}; }
  static Array of(language::dtype type) { return {nullptr, 0, type, Place::nowhere}; }  // aligned; only to compile with

  const void* data;
  size_t count;
  language::dtype type;
  Place place;
  bool is_writable = true;
};

struct Argument {
  Argument(Array array) : value(array) {}
  template <Arithmetic T>
  Argument(T number) : value(to_number(number)), is_double(std::floating_point<T> && sizeof(T) > 4) {}
  template <std::ranges::contiguous_range Range>
  Argument(Range&& range)  // NOLINT(bugprone-forwarding-reference-overload): an Argument is no range
      : value(Array{std::ranges::data(range), std::ranges::size(range), dtype_of<std::ranges::range_value_t<Range>>(),
                    Array::Place::host, !std::is_const_v<std::remove_pointer_t<decltype(std::ranges::data(range))>>}) {}

  std::variant<Array, Number> value;
  bool is_double = false;
};

// A kernel's code for one kind of arguments, options and device. No stage needs a GPU; the cubin needs ptxas.
class TEGULA_API Compiled {
 public:
  std::string device() const;
  std::string tile() const;
  std::string plan() const;  // the choices of the schedule, for people to read
  std::string sched() const;
  std::string ptx() const;
  std::string cubin() const;

 private:
  friend class Kernel;
  explicit Compiled(std::shared_ptr<void> code) : code_(std::move(code)) {}
  std::shared_ptr<void> code_;
};

// Compiled when it meets a new kind of arguments, through the same cache on disk as Python's. Copies share their code,
// and any number of threads may use one. Failures are Errors; what the body itself throws passes through.
class TEGULA_API Kernel {
 public:
  // The body takes a tensor for each name. It runs once for each compilation, so what it captures are its constants.
  template <size_t N, class Body>
  Kernel(std::string name, const char* const (&parameters)[N], Body body,
         language::place where = language::place::current())
      : Kernel(std::move(name), {parameters, parameters + N}, spread(std::move(body), std::make_index_sequence<N>()),
               where) {}

  // Takes the text of a `.tile` file. Errors in it call it `file`.
  static Kernel from_ir(std::string_view text, const std::string& file = "<ir>");

  // Returns at once if the arrays are on a GPU, and otherwise once the kernel has ended.
  template <std::convertible_to<Argument>... Values>
  Compiled launch(Grid grid, const Options& options, Values&&... values) const {
    return run(&grid, options, {Argument(std::forward<Values>(values))...});
  }
  template <std::convertible_to<Argument>... Values>
  Compiled launch(Grid grid, Values&&... values) const {
    return launch(grid, Options(), std::forward<Values>(values)...);
  }

  template <std::convertible_to<Argument>... Values>
  Compiled compile(const Options& options, Values&&... values) const {
    return run(nullptr, options, {Argument(std::forward<Values>(values))...});
  }

 private:
  using AnyBody = std::function<void(std::span<language::tensor>)>;
  class State;

  template <class Body, size_t... I>
  static AnyBody spread(Body body, std::index_sequence<I...>) {
    return [body = std::move(body)](std::span<language::tensor> values) { body(values[I]...); };
  }

  Kernel(std::string name, std::vector<std::string> parameters, AnyBody body, language::place where);
  explicit Kernel(std::shared_ptr<State> state) : state_(std::move(state)) {}
  Compiled run(const Grid* grid, const Options& options, std::initializer_list<Argument> arguments) const;

  std::shared_ptr<State> state_;
};

}  // namespace tegula::v1
