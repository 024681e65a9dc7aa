// The operations of a kernel. Each means what it does in docs/language.md. Include tegula/tegula.h, not this.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "tegula/tensor.h"

#pragma GCC visibility push(default)

namespace tegula::v1::language {

using in = const operand&;
using operands = std::vector<operand>;

// As in Python, `/` gives floats; `floordiv` is `//`.
tensor operator+(in a, in b);
tensor operator-(in a, in b);
tensor operator*(in a, in b);
tensor operator/(in a, in b);
tensor operator%(in a, in b);
tensor operator&(in a, in b);
tensor operator|(in a, in b);
tensor operator^(in a, in b);
tensor operator<<(in a, in b);
tensor operator>>(in a, in b);
tensor operator==(in a, in b);
tensor operator!=(in a, in b);
tensor operator<(in a, in b);
tensor operator<=(in a, in b);
tensor operator>(in a, in b);
tensor operator>=(in a, in b);
tensor operator-(in x);
tensor operator~(in x);
tensor floordiv(in a, in b);
tensor cdiv(in a, in b);
tensor& operator+=(tensor& a, in b);
tensor& operator-=(tensor& a, in b);
tensor& operator*=(tensor& a, in b);
tensor& operator/=(tensor& a, in b);

// Making blocks.
tensor program_id(int axis, place where = place::current());
tensor num_programs(int axis, place where = place::current());
tensor arange(int64_t start, int64_t end, place where = place::current());
tensor zeros(const shape& extents, dtype type, place where = place::current());
tensor full(const shape& extents, in value, dtype type);

// Shapes and types.
tensor broadcast_to(in x, const shape& extents);
tensor reshape(in x, const shape& extents);
tensor permute(in x, const std::vector<int64_t>& order);
tensor bitcast(in x, dtype type);

// Memory.
tensor load(in pointer);
tensor load(in pointer, in mask, in other = 0);
void store(in pointer, in value);
void store(in pointer, in value, in mask);
tensor atomic_add(in pointer, in value, in mask = true);
tensor atomic_max(in pointer, in value, in mask = true);
tensor atomic_min(in pointer, in value, in mask = true);
tensor atomic_xchg(in pointer, in value, in mask = true);
tensor atomic_cas(in pointer, in expected, in value);

// An array in global memory, which is read and written a block at a time. Loops and branches carry it as a tensor.
class tensor_descriptor {
 public:
  // `padding_option` is "zero" or "nan".
  tensor_descriptor(in base, const operands& extents, const operands& strides, const shape& block_shape,
                    const std::string& padding_option = "zero");

  tensor load(const operands& offsets, place where = place::current()) const;
  void store(const operands& offsets, in value) const;
  void atomic_add(const operands& offsets, in value) const { update("add", offsets, value); }
  void atomic_min(const operands& offsets, in value) const { update("min", offsets, value); }
  void atomic_max(const operands& offsets, in value) const { update("max", offsets, value); }
  void atomic_and(const operands& offsets, in value) const { update("and", offsets, value); }
  void atomic_or(const operands& offsets, in value) const { update("or", offsets, value); }
  void atomic_xor(const operands& offsets, in value) const { update("xor", offsets, value); }
  // With a block of one row, these access the rows that `x_offsets` names.
  tensor gather(in x_offsets, in y_offset) const;
  void scatter(in value, in x_offsets, in y_offset) const;

 private:
  void update(const char* kind, const operands& offsets, in value) const;

  block_parts parts_;
};

// A pointer to the block at `offsets` of such an array. `boundary_check` lists the axes that an access tests.
class block_pointer {
 public:
  block_pointer(in base, const operands& extents, const operands& strides, const operands& offsets,
                const shape& block_shape);

  [[nodiscard]] block_pointer advance(const operands& offsets, place where = place::current()) const;
  tensor load(const std::vector<int64_t>& boundary_check = {}, const std::string& padding_option = "zero",
              place where = place::current()) const;
  void store(in value, const std::vector<int64_t>& boundary_check = {}) const;

 private:
  block_parts parts_;
};

// Element by element.
tensor where(in condition, in a, in b);
tensor minimum(in a, in b);
tensor maximum(in a, in b);
tensor fma(in a, in b, in c);
tensor abs(in x);
tensor floor(in x);
tensor ceil(in x);
tensor sqrt(in x);
tensor rsqrt(in x);
tensor exp(in x);
tensor exp2(in x);
// A function of NVIDIA's libdevice, such as "logf" or "erf", which takes and gives the types of its C namesake.
tensor libdevice(const std::string& name, const std::vector<operand>& arguments, dtype result);

// Products. The precision matters for float32: "tf32", "tf32x3" or "ieee".
tensor dot(in a, in b, const std::string& input_precision = "tf32");
tensor dot(in a, in b, const tensor& acc, const std::string& input_precision = "tf32");

// One side of a microscaled product, as in `{.values = a, .scales = s, .format = "e2m1"}`.
struct scaled_matrix {
  tensor values;
  std::optional<tensor> scales = {};
  std::string format;
  bool k_pack = true;
};
tensor dot_scaled(const scaled_matrix& lhs, const scaled_matrix& rhs, const std::optional<tensor>& acc = {},
                  bool fast_math = false, place where = place::current());

// Reductions and scans. Without an axis, a reduction takes all elements.
using combiner = std::function<tensor(tensor, tensor)>;
tensor sum(in x, std::optional<int64_t> axis = {});
tensor max(in x, std::optional<int64_t> axis = {});
tensor min(in x, std::optional<int64_t> axis = {});
tensor cumsum(in x, int64_t axis = 0);
tensor reduce(in x, std::optional<int64_t> axis, const combiner& combine);
tensor associative_scan(in x, int64_t axis, const combiner& combine);

// Hints and debugging.
tensor multiple_of(in x, int64_t divisor);
void assume(in condition);
void device_print(const std::string& prefix, in x);
void device_assert(in condition, const std::string& message = "");

// Control flow. The C++ in a body runs once, as the kernel is built; C++'s own loops and `if` act at compile time.
void when(in condition, const std::function<void()>& then, const std::function<void()>& otherwise = {});
void loop_while(const std::function<tensor()>& condition, const std::function<void()>& body,
                place where = place::current());

// A loop: `for (auto k : tl::range(0, K, 64))`. Its body cannot `break` or `return`.
class range {
 public:
  explicit range(in stop) : range({0, stop.where}, stop) {}
  range(in start, in stop, in step = 1, int num_stages = 0);
  ~range();

  struct iterator {
    tensor operator*() const;
    void operator++();
    bool operator==(const iterator&) const = default;
    range* loop;
  };
  iterator begin();
  iterator end() { return {nullptr}; }

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tegula::v1::language

#pragma GCC visibility pop
