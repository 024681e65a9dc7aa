// Writes kernels as their authors would, finds their windows, and runs those by what a tensor map means.
#pragma once

#include "lang/kernel_builder.h"
#include "launch/plan.h"

namespace tegula::testing {

using X = lang::Operand;

// The kernel that the operators below add to, while it is being written.
class Source : public lang::KernelBuilder {
 public:
  Source();

  X pointer(DType dtype, int divisor = 16) { return declare(Type::pointerTo(dtype), divisor); }
  X integer(int divisor = 16) { return declare({DType::I32}, divisor); }

  // arange(0, extent) along one of `rank` axes.
  X along(int64_t extent, int axis, int rank);
  X wide(const X& x) { return cast(x, {DType::I64}, ""); }
  X read(const X& at, const lang::OptionalOperand& mask = {}, const lang::OptionalOperand& other = {});
  void write(const X& at, const X& x, const lang::OptionalOperand& mask = {}) { store(at, x, mask, "", ""); }

  // Makes every element of a tile matter.
  void use(const X& tile);

 private:
  X declare(const Type& type, int divisor) { return parameter(format("p$0", count_++), type, divisor, false); }

  int count_ = 0;
};

X operator+(const X& a, const X& b);
X operator-(const X& a, const X& b);
X operator*(const X& a, const X& b);
X operator/(const X& a, const X& b);
X operator%(const X& a, const X& b);
X operator&(const X& a, const X& b);
X operator<(const X& a, const X& b);
X operator<=(const X& a, const X& b);
X operator>=(const X& a, const X& b);

// A kernel before and after each access that can be has become a window.
class Windowed {
 public:
  explicit Windowed(Source& source);

  // The integer parameters take `numbers` in turn, and the pointers `pointers`, or else made-up addresses.
  struct Launch {
    Grid grid;
    std::vector<int64_t> numbers;
    std::vector<void*> pointers;
  };

  // Empty if a guard fails.
  std::vector<TensorMapValues> maps(const Launch& launch) const;
  bool holds(const Launch& launch) const { return !maps(launch).empty(); }

  void runOriginal(const Launch& launch) const;
  void runWindows(const Launch& launch) const;

  // For each element of each access to a tile, its address, or 0 where it is masked. No tile touches memory.
  std::vector<int64_t> originalAddresses(const Launch& launch) const;
  std::vector<int64_t> windowAddresses(const Launch& launch) const;

  std::string text() const;

  static constexpr int64_t kMadeUpAddress = int64_t(1) << 46;

  LaunchPlan plan;
  std::vector<std::string> obstacles;

 private:
  std::vector<uint64_t> arguments(const Launch& launch) const;
  std::unique_ptr<Function> expanded(const Launch& launch) const;
  std::vector<int64_t> addresses(Function& function, const Launch& launch) const;

  std::unique_ptr<Function> original_, converted_;
};

}  // namespace tegula::testing
