// The kernel that this thread is building from C++, and the tensors that its body has alive.
#pragma once

#include <map>

#include "lang/kernel_builder.h"
#include "tegula/tensor.h"

namespace tegula::v1::language {

static_assert(int(float64) == int(DType::F64) && int(float8e4nv) == int(DType::F8E4) && int(uint8) == int(DType::U8));
inline Type typeOf(dtype type) { return {DType(type)}; }

SourceLoc locOf(const place& where);

class Tracer {
 public:
  // The tensors that were alive as a loop or a branch began, by their serial numbers.
  using Variables = std::vector<uint64_t>;

  Tracer(const std::string& name, const place& where);
  ~Tracer();
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;

  // Throws outside a kernel's body.
  static Tracer& current();
  static lang::KernelBuilder& at(const place& where);
  const SourceLoc& loc() const { return builder_.loc; }  // of the latest operation

  static tensor wrap(Value* value);
  static Value* valueOf(const tensor& x);
  static lang::Operand operandOf(const operand& x);
  static lang::Operands operandsOf(const std::vector<operand>& all);

  static uint64_t enroll(const tensor& x);
  static void release(const tensor& x);

  Variables variables() const;
  lang::Operands valuesOf(const Variables& variables) const;
  void assign(const Variables& variables, std::span<Value* const> values);

  // Makes whatever is built next fail. For destructors.
  static void spoil(const place& where, const std::string& message);
  std::unique_ptr<Function> finish();

 private:
  void checkUnspoiled() const;

  lang::KernelBuilder builder_;
  Tracer* outer_;
  uint64_t identity_, nextSerial_ = 0;
  std::map<uint64_t, const tensor*> alive_;
  std::optional<UserError> failure_;
};

}  // namespace tegula::v1::language
