#include "api/tracer.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "runtime/process/settings.h"
#include "tegula/kernel.h"

namespace tegula::v1::language {
namespace {

thread_local Tracer* active = nullptr;
std::atomic<uint64_t> traceCount = 0;

}  // namespace

SourceLoc locOf(const place& where) { return makeLoc({.file = where.file_name(), .line = int(where.line())}); }

Tracer::Tracer(const std::string& name, const place& where)
    : builder_(name, locOf(where)), outer_(std::exchange(active, this)), identity_(++traceCount) {
  const std::string version = setting("LANGUAGE");
  builder_.hasOlderTypes = version.starts_with("3.6") || version.starts_with("3.7") || version.starts_with("3.8");
}

Tracer::~Tracer() { active = outer_; }

Tracer& Tracer::current() {
  if (!active) throw Error(Error::Kind::compilation, "error: tensors exist only in the body of a kernel");
  return *active;
}

lang::KernelBuilder& Tracer::at(const place& where) {
  Tracer& tracer = current();
  tracer.checkUnspoiled();
  tracer.builder_.loc = locOf(where);
  return tracer.builder_;
}

tensor Tracer::wrap(Value* value) { return {value, current().identity_}; }

Value* Tracer::valueOf(const tensor& x) {
  if (x.trace_ == current().identity_) return static_cast<Value*>(x.value_);
  throw UserError(current().builder_.loc, "this tensor was made by another kernel, or by an earlier compilation");
}

lang::Operand Tracer::operandOf(const operand& x) {
  if (const tensor* variable = std::get_if<tensor>(&x.value)) return valueOf(*variable);
  return std::visit([](auto number) { return lang::Operand(number); }, std::get<Number>(x.value));
}

lang::Operands Tracer::operandsOf(const std::vector<operand>& all) {
  lang::Operands operands;
  for (const operand& x : all) operands.push_back(operandOf(x));
  return operands;
}

// One that has outlived its kernel is left out, and gets its error when it is used.
uint64_t Tracer::enroll(const tensor& x) {
  if (!active || x.trace_ != active->identity_) return 0;
  active->alive_[++active->nextSerial_] = &x;
  return active->nextSerial_;
}

void Tracer::release(const tensor& x) {
  for (Tracer* tracer = active; tracer; tracer = tracer->outer_) {
    if (tracer->identity_ == x.trace_) tracer->alive_.erase(x.serial_);
  }
}

Tracer::Variables Tracer::variables() const {
  Variables serials;
  for (const auto& [serial, variable] : alive_) serials.push_back(serial);
  return serials;
}

lang::Operands Tracer::valuesOf(const Variables& variables) const {
  lang::Operands values;
  for (const uint64_t serial : variables) {
    if (!alive_.contains(serial)) {
      throw UserError(builder_.loc, "a tensor from before this loop or branch is destroyed within it")
          .help("assign to it instead, and size containers of tensors beforehand");
    }
    values.emplace_back(valueOf(*alive_.at(serial)));
  }
  return values;
}

void Tracer::assign(const Variables& variables, std::span<Value* const> values) {
  for (size_t i = 0; i < variables.size(); ++i) alive_.at(variables[i])->value_ = values[i];
}

void Tracer::spoil(const place& where, const std::string& message) {
  if (active && !active->failure_) active->failure_.emplace(ErrorKind::Compilation, locOf(where), message);
}

void Tracer::checkUnspoiled() const {
  if (failure_) throw UserError(*failure_);
}

std::unique_ptr<Function> Tracer::finish() {
  checkUnspoiled();
  return builder_.finish();
}

tensor::tensor(void* value, uint64_t trace) : value_(value), trace_(trace), serial_(Tracer::enroll(*this)) {}
tensor::tensor(const tensor& other) : tensor(other.value_, other.trace_) {}
tensor::~tensor() { Tracer::release(*this); }

tensor::tensor(Number constant, place where)
    : tensor(Tracer::wrap(std::visit([&](auto number) { return Tracer::at(where).tensor(number); }, constant))) {}

tensor& tensor::operator=(const tensor& other) {
  if (this == &other) return *this;
  value_ = other.value_;
  if (trace_ == other.trace_) return *this;
  Tracer::release(*this);
  trace_ = other.trace_;
  serial_ = Tracer::enroll(*this);
  return *this;
}

dtype tensor::dtype() const { return language::dtype(Tracer::valueOf(*this)->type.dtype); }
shape tensor::shape() const { return Tracer::valueOf(*this)->type.shape; }

tensor tensor::to(language::dtype type, place where) const {
  return Tracer::wrap(Tracer::at(where).cast(Tracer::valueOf(*this), typeOf(type), ""));
}

tensor tensor::T(place where) const {
  const size_t rank = shape().size();
  if (rank < 2) throw UserError(locOf(where), ".T() needs a block of rank 2 or more, not $0", lang::describe(shape()));
  std::vector<int64_t> order;
  for (size_t axis = 0; axis < rank; ++axis) order.push_back(int64_t(axis));
  std::swap(order[rank - 2], order[rank - 1]);
  return Tracer::wrap(Tracer::at(where).permute(Tracer::valueOf(*this), order));
}

tensor tensor::expanded(const std::vector<subscript>& subscripts, place where) const {
  if (size_t(std::ranges::count(subscripts, all)) != shape().size()) {
    throw UserError(locOf(where), "the subscript of $0 needs one `all` for each axis", lang::describe(shape()));
  }
  std::vector<int64_t> axes;
  for (size_t axis = 0; axis < subscripts.size(); ++axis) {
    if (subscripts[axis] == none) axes.push_back(int64_t(axis));
  }
  return Tracer::wrap(Tracer::at(where).expandDims(Tracer::valueOf(*this), axes));
}

}  // namespace tegula::v1::language
