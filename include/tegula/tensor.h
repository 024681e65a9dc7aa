// The values that a kernel computes with. Include tegula/tegula.h, not this.
#pragma once

#include <concepts>
#include <cstdint>
#include <source_location>
#include <string>
#include <variant>
#include <vector>

#define TEGULA_API __attribute__((visibility("default")))

namespace tegula::v1 {

// Holds a number without changing its value.
using Number = std::variant<bool, int64_t, uint64_t, double>;

template <class T>
concept Arithmetic = std::is_arithmetic_v<T>;

template <Arithmetic T>
constexpr Number to_number(T x) {
  if constexpr (std::same_as<T, bool>) {
    return x;
  } else if constexpr (std::floating_point<T>) {
    return double(x);
  } else {
    return std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>(x);
  }
}

namespace language {

enum class dtype : uint8_t {
  // clang-format off
  int1, int8, int16, int32, int64, uint8, uint16, uint32, uint64,
  float8e4nv, float8e5, float16, bfloat16, float32, float64
  // clang-format on
};
using enum dtype;

using shape = std::vector<int64_t>;

// Errors, line information and reports name the caller's line, which arguments of this type supply.
using place = std::source_location;

// `x(all, none)` is Python's `x[:, None]`.
enum class subscript : uint8_t { all, none };
using enum subscript;

// A scalar or a block, known when the kernel runs. It is a variable: loops and branches carry what they assign to it.
class TEGULA_API tensor {
 public:
  template <Arithmetic T>
  tensor(T constant, place where = place::current()) : tensor(to_number(constant), where) {}
  tensor(const tensor& other);
  tensor& operator=(const tensor& other);
  ~tensor();

  language::dtype dtype() const;  // of a pointer, what it points to
  language::shape shape() const;

  tensor to(language::dtype type, place where = place::current()) const;
  tensor T(place where = place::current()) const;
  tensor operator()(subscript a, subscript b, place where = place::current()) const { return expanded({a, b}, where); }
  tensor operator()(subscript a, subscript b, subscript c, place where = place::current()) const {
    return expanded({a, b, c}, where);
  }

  // C++ cannot branch on it, since it has no value yet: use tl::when or tl::where.
  explicit operator bool() const = delete;

 private:
  friend class Tracer;
  tensor(Number constant, place where);
  tensor(void* value, uint64_t trace);
  tensor expanded(const std::vector<subscript>& subscripts, place where) const;

  mutable void* value_;  // a loop renames even what it does not change
  uint64_t trace_, serial_;
};

// What an operation takes: a tensor, or a C++ number, which like one of Python has no fixed type.
struct operand {
  operand(const tensor& x, place where = place::current()) : value(x), where(where) {}
  template <Arithmetic T>
  operand(T constant, place where = place::current()) : value(to_number(constant)), where(where) {}

  std::variant<tensor, Number> value;
  place where;
};

// What a descriptor or a block pointer holds. It is assigned tensor by tensor, never moved, so that loops carry it.
struct TEGULA_API block_parts {
  block_parts() = default;
  block_parts(const block_parts&) = default;
  block_parts& operator=(const block_parts& other);

  std::vector<tensor> scalars;  // the base, the extents, the strides and any offsets
  shape block;
  std::string padding;
};

}  // namespace language
}  // namespace tegula::v1
