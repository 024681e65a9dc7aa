#include "tegula/kernel.h"

#include <mutex>

#include "api/tracer.h"
#include "cuda/gpu.h"
#include "ir/verify.h"
#include "runtime/kernel/kernel.h"
#include "runtime/process/settings.h"
#include "runtime/trace/trace.h"
#include "support/bits.h"

namespace tegula::v1 {
namespace {

using language::Tracer;
using Code = tegula::Kernel;

static_assert(int(Error::Kind::driver) == int(ErrorKind::Driver) && int(Error::Kind::launch) == int(ErrorKind::Launch));

template <class Work>
auto withPublicErrors(const Work& work) {
  try {
    return work();
  } catch (const UserError& error) {
    throw Error(Error::Kind(error.kind()), error.what());
  } catch (const InternalError& error) {
    throw Error(Error::Kind::internal, error.what());
  }
}

Code& codeOf(const std::shared_ptr<void>& code) { return *static_cast<Code*>(code.get()); }

tegula::Array internalArray(const Array& array, std::string_view name) {
  const auto pointer = reinterpret_cast<uintptr_t>(array.data);
  const DType dtype = language::typeOf(array.type).dtype;
  if (pointer % byteSize(dtype) != 0) throw wrongLaunch("$0 is not aligned to the size of its elements", name);
  if (array.place == Array::Place::host) {
    return {pointer, dtype, tegula::Array::kHost, pointer, pointer + array.count * byteSize(dtype), array.is_writable};
  }
  const bool isOnGpu = array.place == Array::Place::gpu && pointer != 0;
  return {.pointer = pointer,
          .dtype = dtype,
          .place = isOnGpu ? cuda::gpuHolding(pointer) : tegula::Array::kNowhere,
          .writable = array.is_writable};
}

Specialization add(Arguments& arguments, ParameterRule rule, const Argument& argument) {
  if (const Array* given = std::get_if<Array>(&argument.value)) {
    const tegula::Array array = internalArray(*given, rule.name);
    const DType stored = array.dtype == DType::I1 ? DType::I8 : array.dtype;
    if (rule.isPointer && stored != rule.dtype) {
      throw wrongLaunch("$0 is declared *$1, but was given an array of $2", rule.name, *rule.dtype, array.dtype);
    }
    return arguments.addArray(rule, array);
  }
  const auto& number = std::get<Number>(argument.value);
  if (const bool* flag = std::get_if<bool>(&number)) return arguments.addBool(rule, *flag);
  if (const int64_t* integer = std::get_if<int64_t>(&number)) return arguments.addInteger(rule, *integer);
  if (const uint64_t* bits = std::get_if<uint64_t>(&number)) return arguments.addInteger(rule, *bits, *bits >> 63);
  if (argument.is_double && !rule.dtype) rule.dtype = DType::F64;
  return arguments.addFloat(rule, std::get<double>(number));
}

tegula::Grid checked(const Grid& grid) {
  tegula::Grid extents{};
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const int64_t extent = grid.extents[axis], limit = axis == 0 ? INT32_MAX : UINT16_MAX;
    if (extent < 0 || extent > limit) {
      throw wrongLaunch("axis $0 of the grid has $1 programs; it may have 0 to $2", axis, extent, limit);
    }
    extents[axis] = uint32_t(extent);
  }
  return extents;
}

CompileOptions checked(const Options& options) {
  if (!isPowerOfTwo(options.num_warps) || options.num_warps > kMaxThreadsPerBlock / kWarpSize) {
    throw wrongLaunch("num_warps must be a power of two up to 32, not $0", options.num_warps);
  }
  if (options.num_stages < 0) throw wrongLaunch("num_stages cannot be $0", options.num_stages);
  if (options.maxnreg < 0 || options.maxnreg > 256) throw wrongLaunch("maxnreg cannot be $0", options.maxnreg);
  return {.numWarps = options.num_warps,
          .numStages = options.num_stages,
          .maxRegisters = options.maxnreg,
          .fuseFloats = options.enable_fp_fusion};
}

uint64_t lockedSettingsStamp() {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  return settingsStamp();
}

}  // namespace

// A kernel has either a body or IR.
class Kernel::State {
 public:
  State(std::string name, std::vector<std::string> parameters, AnyBody body, language::place where)
      : name_(std::move(name)), parameters_(std::move(parameters)), body_(std::move(body)), where_(where) {}

  explicit State(std::unique_ptr<Function> ir) : name_(ir->name), ir_(std::move(ir)) {
    for (const Value* parameter : ir_->parameters()) {
      const Type& type = parameter->type;
      if (!type.isPointer && isFloat(type.dtype) && bitWidth(type.dtype) < 32) {
        throw UserError(ir_->loc, "a parameter cannot be $0", type).help("declare it f32, and cast it");
      }
      parameters_.push_back(parameter->name.empty() ? format("argument $0", parameter->index()) : parameter->name);
    }
  }

  std::vector<Specialization> bind(std::span<const Argument> given, Arguments& arguments) const {
    if (given.size() != parameters_.size()) {
      throw wrongLaunch("$0 takes ($1), but was given $2 arguments", name_, join(parameters_), given.size());
    }
    std::vector<Specialization> specializations;
    for (size_t i = 0; i < given.size(); ++i) {
      const Type* declared = ir_ ? &ir_->parameters()[i]->type : nullptr;
      ParameterRule rule{parameters_[i]};
      if (declared) rule = {parameters_[i], declared->dtype, declared->isPointer, false, false};
      specializations.push_back(add(arguments, rule, given[i]));
      if (declared && int64_t(arguments.words()[i]) % ir_->divisorOf(i) != 0) {
        throw wrongLaunch("$0 is declared a multiple of $1, but is not", parameters_[i], ir_->divisorOf(i));
      }
    }
    return specializations;
  }

  std::shared_ptr<Code> codeFor(Arguments& arguments, std::span<const Specialization> specializations,
                                const Options& options) {
    const Executor executor = arguments.settle(options.device);
    std::vector<uint64_t>& key = arguments.key;
    key.insert(key.end(),
               {executor.code(), lockedSettingsStamp(), uint64_t(options.num_warps), uint64_t(options.num_stages),
                uint64_t(options.maxnreg), options.enable_fp_fusion, options.debug});
    const std::lock_guard lock(mutex_);
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    const trace::Span span("compile", name_);
    const CompileOptions compileOptions = checked(options);
    auto code = std::make_shared<Code>(ir_ ? clone(*ir_) : build(specializations, options), compileOptions, executor);
    code->schedule();
    return known_[key] = code;
  }

 private:
  std::unique_ptr<Function> build(std::span<const Specialization> specializations, const Options& options) const {
    Tracer tracer(name_, where_);
    lang::KernelBuilder& builder = Tracer::at(where_);
    builder.isDebug = builder.checksOverflow = options.debug;
    std::vector<language::tensor> values;
    for (const auto& [dtype, isPointer, isOne, divisor] : specializations) {
      const std::string& name = parameters_[values.size()];
      values.push_back(
          Tracer::wrap(isOne ? builder.tensor(1) : builder.parameter(name, {dtype, {}, isPointer}, divisor, false)));
    }
    body_(values);
    return tracer.finish();
  }

  std::string name_;
  std::vector<std::string> parameters_;
  AnyBody body_;
  language::place where_;
  std::unique_ptr<Function> ir_;
  std::mutex mutex_;
  std::map<std::vector<uint64_t>, std::shared_ptr<Code>> known_;
};

Kernel::Kernel(std::string name, std::vector<std::string> parameters, AnyBody body, language::place where)
    : state_(std::make_shared<State>(std::move(name), std::move(parameters), std::move(body), where)) {}

Kernel Kernel::from_ir(std::string_view text, const std::string& file) {
  return withPublicErrors([&] { return Kernel(std::make_shared<State>(readTileIr(text, file))); });
}

Compiled Kernel::run(const Grid* grid, const Options& options, std::initializer_list<Argument> given) const {
  return withPublicErrors([&] {
    for (const Argument& argument : given) {
      const Array* array = std::get_if<Array>(&argument.value);
      if (grid && array && array->place == Array::Place::nowhere)
        throw wrongLaunch("Array::of has no memory to launch with");
    }
    Arguments arguments;
    const std::vector<Specialization> specializations = state_->bind(given, arguments);
    const std::shared_ptr<Code> code = state_->codeFor(arguments, specializations, options);
    if (grid) code->launch(checked(*grid), arguments, static_cast<cuda::Stream>(options.stream), {});
    return Compiled(code);
  });
}

std::string Compiled::device() const { return toText(codeOf(code_).executor()); }
std::string Compiled::tile() const {
  return withPublicErrors([&] { return codeOf(code_).tile(); });
}
std::string Compiled::plan() const {
  return withPublicErrors([&] { return codeOf(code_).program({}).choices; });
}
std::string Compiled::sched() const {
  return withPublicErrors([&] { return codeOf(code_).program({}).sched; });
}
std::string Compiled::ptx() const {
  return withPublicErrors([&] { return codeOf(code_).program({}).ptx; });
}
std::string Compiled::cubin() const {
  return withPublicErrors([&] { return codeOf(code_).cubin({}); });
}

}  // namespace tegula::v1
