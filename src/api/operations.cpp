// Each operation hands its operands to the typing rules that Python's kernels have.
#include "api/tracer.h"
#include "tegula/language.h"

namespace tegula::v1::language {
namespace {

using lang::Binary;

lang::KernelBuilder& at(in x) { return Tracer::at(x.where); }
lang::Operand of(in x) { return Tracer::operandOf(x); }
tensor wrap(Value* value) { return Tracer::wrap(value); }

tensor binary(Binary op, in a, in b) { return wrap(at(b).binary(op, of(a), of(b))); }
tensor math(const char* name, in x) { return wrap(at(x).math(name, of(x))); }

tensor fold(const char* name, in x, lang::OptionalAxis axis) { return wrap(at(x).fold(name, of(x), axis, false, {})); }

tensor atomic(const char* kind, in pointer, in value, in mask) {
  return wrap(at(pointer).atomic(kind, of(pointer), of(value), of(mask), "", ""));
}

lang::ScalarFunction scalarFunction(const combiner& combine) {
  return [&combine](const Values& pair) -> lang::Operands {
    return {Tracer::valueOf(combine(wrap(pair[0]), wrap(pair[1])))};
  };
}

}  // namespace

tensor operator+(in a, in b) { return binary(Binary::Add, a, b); }
tensor operator-(in a, in b) { return binary(Binary::Sub, a, b); }
tensor operator*(in a, in b) { return binary(Binary::Mul, a, b); }
tensor operator/(in a, in b) { return binary(Binary::TrueDiv, a, b); }
tensor operator%(in a, in b) { return binary(Binary::Mod, a, b); }
tensor operator&(in a, in b) { return binary(Binary::And, a, b); }
tensor operator|(in a, in b) { return binary(Binary::Or, a, b); }
tensor operator^(in a, in b) { return binary(Binary::Xor, a, b); }
tensor operator<<(in a, in b) { return binary(Binary::Shl, a, b); }
tensor operator>>(in a, in b) { return binary(Binary::Shr, a, b); }
tensor operator==(in a, in b) { return binary(Binary::Eq, a, b); }
tensor operator!=(in a, in b) { return binary(Binary::Ne, a, b); }
tensor operator<(in a, in b) { return binary(Binary::Lt, a, b); }
tensor operator<=(in a, in b) { return binary(Binary::Le, a, b); }
tensor operator>(in a, in b) { return binary(Binary::Gt, a, b); }
tensor operator>=(in a, in b) { return binary(Binary::Ge, a, b); }
tensor operator-(in x) { return wrap(at(x).negate(of(x))); }
tensor operator~(in x) { return wrap(at(x).invert(of(x))); }
tensor floordiv(in a, in b) { return binary(Binary::FloorDiv, a, b); }

tensor cdiv(in a, in b) {
  lang::KernelBuilder& builder = at(a);
  Value* raised = builder.binary(Binary::Sub, builder.binary(Binary::Add, of(a), of(b)), 1);
  return wrap(builder.binary(Binary::FloorDiv, raised, of(b)));
}

tensor& operator+=(tensor& a, in b) { return a = a + b; }
tensor& operator-=(tensor& a, in b) { return a = a - b; }
tensor& operator*=(tensor& a, in b) { return a = a * b; }
tensor& operator/=(tensor& a, in b) { return a = a / b; }

tensor program_id(int axis, place where) { return wrap(Tracer::at(where).programId(axis)); }
tensor num_programs(int axis, place where) { return wrap(Tracer::at(where).programCount(axis)); }
tensor arange(int64_t start, int64_t end, place where) { return wrap(Tracer::at(where).arange(start, end)); }
tensor zeros(const shape& extents, dtype type, place where) { return full(extents, {0, where}, type); }
tensor full(const shape& extents, in value, dtype type) {
  return wrap(at(value).full(extents, of(value), typeOf(type)));
}

tensor broadcast_to(in x, const shape& extents) { return wrap(at(x).broadcastTo(of(x), extents)); }
tensor reshape(in x, const shape& extents) { return wrap(at(x).reshape(of(x), extents)); }
tensor permute(in x, const std::vector<int64_t>& order) { return wrap(at(x).permute(of(x), order)); }
tensor bitcast(in x, dtype type) { return wrap(at(x).bitcast(of(x), typeOf(type))); }

tensor load(in pointer) { return wrap(at(pointer).load(of(pointer), {}, {}, "", "", false)); }
tensor load(in pointer, in mask, in other) {
  return wrap(at(pointer).load(of(pointer), of(mask), of(other), "", "", false));
}
void store(in pointer, in value) { at(pointer).store(of(pointer), of(value), {}, "", ""); }
void store(in pointer, in value, in mask) { at(pointer).store(of(pointer), of(value), of(mask), "", ""); }
tensor atomic_add(in pointer, in value, in mask) { return atomic("add", pointer, value, mask); }
tensor atomic_max(in pointer, in value, in mask) { return atomic("max", pointer, value, mask); }
tensor atomic_min(in pointer, in value, in mask) { return atomic("min", pointer, value, mask); }
tensor atomic_xchg(in pointer, in value, in mask) { return atomic("xchg", pointer, value, mask); }
tensor atomic_cas(in pointer, in expected, in value) {
  return wrap(at(pointer).atomicCas(of(pointer), of(expected), of(value), "", ""));
}

tensor where(in condition, in a, in b) { return wrap(at(condition).where(of(condition), of(a), of(b))); }
tensor minimum(in a, in b) { return wrap(at(a).minimum(of(a), of(b), false)); }
tensor maximum(in a, in b) { return wrap(at(a).maximum(of(a), of(b), false)); }
tensor fma(in a, in b, in c) { return wrap(at(a).fma(of(a), of(b), of(c))); }
tensor abs(in x) { return wrap(at(x).abs(of(x))); }
tensor floor(in x) { return math("floor", x); }
tensor ceil(in x) { return math("ceil", x); }
tensor sqrt(in x) { return math("sqrt", x); }
tensor rsqrt(in x) { return math("rsqrt", x); }
tensor exp(in x) { return math("exp", x); }
tensor exp2(in x) { return math("exp2", x); }

tensor libdevice(const std::string& name, const std::vector<operand>& arguments, dtype result) {
  lang::KernelBuilder& builder = Tracer::at(arguments.empty() ? place() : arguments[0].where);
  return wrap(builder.libdevice("__nv_" + name, Tracer::operandsOf(arguments), typeOf(result)));
}

tensor dot(in a, in b, const std::string& input_precision) {
  return wrap(at(a).dot(of(a), of(b), {}, input_precision, {}, typeOf(float32)));
}

tensor dot(in a, in b, const tensor& acc, const std::string& input_precision) {
  return wrap(at(a).dot(of(a), of(b), Tracer::valueOf(acc), input_precision, {},
                        typeOf(acc.dtype() == float16 ? float16 : float32)));
}

tensor dot_scaled(const scaled_matrix& lhs, const scaled_matrix& rhs, const std::optional<tensor>& acc, bool fast_math,
                  place where) {
  lang::KernelBuilder& builder = Tracer::at(where);
  const auto ifAny = [](const std::optional<tensor>& x) { return x ? lang::OptionalOperand(of(*x)) : std::nullopt; };
  const auto side = [&](const scaled_matrix& x) {
    return lang::ScaledOperand{of(x.values), ifAny(x.scales), x.format, x.k_pack};
  };
  return wrap(builder.dotScaled(side(lhs), side(rhs), ifAny(acc), fast_math, typeOf(float32)));
}

tensor sum(in x, std::optional<int64_t> axis) { return fold("sum", x, axis); }
tensor max(in x, std::optional<int64_t> axis) { return fold("max", x, axis); }
tensor min(in x, std::optional<int64_t> axis) { return fold("min", x, axis); }
tensor cumsum(in x, int64_t axis) { return wrap(at(x).accumulate("cumsum", of(x), axis, false, {})); }

tensor reduce(in x, std::optional<int64_t> axis, const combiner& combine) {
  return wrap(at(x).reduce({of(x)}, axis, false, scalarFunction(combine))[0]);
}

tensor associative_scan(in x, int64_t axis, const combiner& combine) {
  return wrap(at(x).scan({of(x)}, axis, false, scalarFunction(combine))[0]);
}

tensor multiple_of(in x, int64_t divisor) {
  const size_t rank = std::max<size_t>(of(x).shape().size(), 1);
  return wrap(at(x).hint("multiple_of", of(x), std::vector<int64_t>(rank, divisor)));
}

void assume(in condition) { at(condition).assume(of(condition)); }
void device_print(const std::string& prefix, in x) { at(x).print(prefix, {of(x)}, false); }
void device_assert(in condition, const std::string& message) { at(condition).check(of(condition), message, {}); }

}  // namespace tegula::v1::language
