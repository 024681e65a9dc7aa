// The typing rules, for Python. Every method of the builder is bound by one template, which reads its parameter types.
#include <nanobind/stl/unique_ptr.h>

#include "bindings/bindings.h"
#include "ir/text.h"
#include "lang/kernel_builder.h"
#include "opt/check_offsets.h"

namespace tegula {
namespace {

using lang::KernelBuilder;
using lang::Operand;

// The base of `tl.tensor`. Its type is a copy, because a user may keep a tensor after its kernel is gone.
struct Tensor {
  Value* value;
  Type type;
  uint64_t build;
};

struct Place {
  SourceLoc loc;
};

struct Build {
  Build(const std::string& name, const Place& place, nb::handle tensorClass)
      : builder(name, place.loc), tensorClass(tensorClass) {}

  static inline uint64_t started = 0;  // guarded by the GIL
  KernelBuilder builder;
  nb::handle tensorClass;
  uint64_t id = ++started;
  bool isFinished = false;
};

// The front end words the message, since it knows how to describe a Python object.
[[noreturn]] void reject(const char* expected, nb::handle given) {
  nb::module_::import_("tegula.core.misuse").attr("reject")(expected, given);
  TEGULA_UNREACHABLE("reject returned");
}

// Lets `tl.constexpr(3)` stand wherever 3 may.
nb::object unwrapped(nb::handle object) {
  return nb::module_::import_("tegula.core.constants").attr("normalize")(object);
}

template <class T>
struct As {};

std::optional<Operand> readOperand(const Build& build, nb::handle object) {
  if (nb::isinstance<Tensor>(object) && nb::inst_ready(object)) {
    const Tensor& tensor = *nb::inst_ptr<Tensor>(object);
    if (tensor.build != build.id) reject("a tensor of this kernel", object);
    return tensor.value;
  }
  if (PyBool_Check(object.ptr())) return object.ptr() == Py_True;
  if (PyFloat_Check(object.ptr())) return PyFloat_AsDouble(object.ptr());
  if (!PyLong_Check(object.ptr())) return std::nullopt;
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow == 0) return number;
  const uint64_t large = PyLong_AsUnsignedLongLong(object.ptr());
  if (!PyErr_Occurred()) return large;
  PyErr_Clear();
  reject("an integer that fits 64 bits", object);
}

Operand read(Build& build, nb::handle object, As<Operand>) {
  std::optional<Operand> operand = readOperand(build, object);
  if (!operand) operand = readOperand(build, unwrapped(object));
  if (!operand) reject("a tensor or a number", object);
  return *operand;
}

int64_t read(Build&, nb::handle object, As<int64_t>) {
  int64_t number = 0;
  const nb::object plain = PyLong_Check(object.ptr()) ? nb::borrow(object) : unwrapped(object);
  if (!PyLong_Check(plain.ptr()) || !nb::try_cast(plain, number)) reject("a compile-time integer", object);
  return number;
}

bool read(Build&, nb::handle object, As<bool>) {
  if (nb::isinstance<Tensor>(object)) reject("a compile-time bool", object);
  return bool(nb::bool_(object));
}

std::string read(Build&, nb::handle object, As<std::string>) {
  if (object.is_none()) return {};
  const nb::object plain = PyUnicode_Check(object.ptr()) ? nb::borrow(object) : unwrapped(object);
  if (!PyUnicode_Check(plain.ptr())) reject("a string", object);
  std::string text;
  if (!nb::try_cast(plain, text)) reject("a string that UTF-8 can encode", object);
  return text;
}

Type read(Build&, nb::handle object, As<Type>) {
  std::string name;
  if (!nb::try_cast(nb::getattr(object, "ir_name", nb::none()), name)) {
    if (!nb::try_cast(nb::getattr(unwrapped(object), "ir_name", nb::none()), name)) reject("a supported dtype", object);
  }
  const bool isPointer = name.starts_with('*');
  const std::optional<DType> dtype = dtypeNamed(std::string_view(name).substr(isPointer));
  if (!dtype) reject("a supported dtype", object);
  return {*dtype, {}, isPointer};
}

lang::Binary read(Build& build, nb::handle object, As<lang::Binary>) {
  const std::string symbol = read(build, object, As<std::string>{});
  for (int op = 0; op <= int(lang::Binary::Ge); ++op) {
    if (toText(lang::Binary(op)) == symbol) return lang::Binary(op);
  }
  reject("an operator", object);
}

template <class T>
std::optional<T> read(Build& build, nb::handle object, As<std::optional<T>>) {
  return object.is_none() ? std::nullopt : std::optional(read(build, object, As<T>{}));
}

template <class T>
std::vector<T> read(Build& build, nb::handle object, As<std::vector<T>>) {
  if (!PyTuple_Check(object.ptr()) && !PyList_Check(object.ptr())) reject("a tuple or a list", object);
  std::vector<T> items;
  for (const nb::handle item : object) items.push_back(read(build, item, As<T>{}));
  return items;
}

Value* read(Build& build, nb::handle object, As<Value*>) {
  return build.builder.tensor(read(build, object, As<Operand>{}));
}

template <class T>
T field(Build& build, nb::handle object, const char* name) {
  return read(build, object.attr(name), As<T>{});
}

BlockedArray read(Build& build, nb::handle object, As<BlockedArray>) {
  BlockedArray array{field<Value*>(build, object, "base"), field<Values>(build, object, "shape"),
                     field<Values>(build, object, "strides"), field<Shape>(build, object, "block_shape")};
  // Python can construct such an object from any parts. The verifier checks their types.
  const size_t rank = array.block.size();
  if (rank == 0 || array.extents.size() != rank || array.strides.size() != rank) {
    reject("an extent and a stride for each axis of its block", object.attr("block_shape"));
  }
  return array;
}

lang::Descriptor read(Build& build, nb::handle object, As<lang::Descriptor>) {
  return {read(build, object, As<BlockedArray>{}), field<std::string>(build, object, "padding"),
          field<bool>(build, object, "round_f32_to_tf32")};
}

lang::BlockPointer read(Build& build, nb::handle object, As<lang::BlockPointer>) {
  return {read(build, object, As<BlockedArray>{}), field<Values>(build, object, "offsets")};
}

lang::ScaledOperand read(Build& build, nb::handle side, As<lang::ScaledOperand>) {
  return {read(build, side[0], As<Operand>{}), read(build, side[1], As<lang::OptionalOperand>{}),
          read(build, side[2], As<std::string>{}), read(build, side[3], As<bool>{})};
}

nb::object write(const Build& build, Value* value) {
  nb::object tensor = nb::inst_alloc(build.tensorClass);
  new (nb::inst_ptr<Tensor>(tensor)) Tensor{value, value->type, build.id};
  nb::inst_mark_ready(tensor);
  return tensor;
}

nb::object write(const Build& build, const Values& values) {
  nb::list tensors;
  for (Value* value : values) tensors.append(write(build, value));
  return nb::tuple(tensors);
}

// These two give their tensors alone, in the order of Python's `PARTS`.
nb::object write(const Build& build, const lang::Descriptor& descriptor) {
  const BlockedArray& array = descriptor.array;
  return nb::make_tuple(write(build, array.base), write(build, array.extents), write(build, array.strides));
}

nb::object write(const Build& build, const lang::BlockPointer& pointer) {
  const BlockedArray& array = pointer.array;
  return nb::make_tuple(write(build, array.base), write(build, array.extents), write(build, array.strides),
                        write(build, pointer.offsets));
}

std::string irNameOf(const Type& type) { return (type.isPointer ? "*" : "") + toText(type.dtype); }

// Only the element's.
nb::object write(const Build&, const std::optional<Type>& type) {
  return type ? nb::cast(irNameOf(*type)) : nb::none();
}

lang::ScalarFunction read(Build& build, nb::handle function, As<lang::ScalarFunction>) {
  return [&build, function](const Values& arguments) {
    return read(build, function(*write(build, arguments)), As<lang::Operands>{});
  };
}

template <class>
using Handle = nb::handle;

template <class Result, class... Parameters>
void bind(nb::class_<Build>& type, const char* name, Result (KernelBuilder::*method)(Parameters...)) {
  const auto call = [method](Build& build, Handle<Parameters>... arguments) -> nb::any {
    TEGULA_CHECK(!build.isFinished);
    const auto run = [&] { return (build.builder.*method)(read(build, arguments, As<std::decay_t<Parameters>>{})...); };
    if constexpr (std::is_void_v<Result>) {
      run();
      return nb::borrow<nb::any>(nb::none());
    } else {
      return nb::steal<nb::any>(write(build, run()).release());
    }
  };
  type.def(name, call, ((void)As<Parameters>{}, nb::arg().none())...);
}

void bindOperations(nb::class_<Build>& type) {
  bind(type, "parameter", &KernelBuilder::parameter);
  bind(type, "program_id", &KernelBuilder::programId);
  bind(type, "program_count", &KernelBuilder::programCount);
  bind(type, "tensor", &KernelBuilder::tensor);
  bind(type, "cast", &KernelBuilder::cast);
  bind(type, "bitcast", &KernelBuilder::bitcast);
  bind(type, "full", &KernelBuilder::full);
  bind(type, "binary", &KernelBuilder::binary);
  bind(type, "logical", &KernelBuilder::logical);
  bind(type, "logical_not", &KernelBuilder::logicalNot);
  bind(type, "negate", &KernelBuilder::negate);
  bind(type, "invert", &KernelBuilder::invert);
  bind(type, "where", &KernelBuilder::where);
  bind(type, "minimum", &KernelBuilder::minimum);
  bind(type, "maximum", &KernelBuilder::maximum);
  bind(type, "clamp", &KernelBuilder::clamp);
  bind(type, "abs", &KernelBuilder::abs);
  bind(type, "fma", &KernelBuilder::fma);
  bind(type, "divide_exactly", &KernelBuilder::divideExactly);
  bind(type, "divide_roughly", &KernelBuilder::divideRoughly);
  bind(type, "multiply_high", &KernelBuilder::multiplyHigh);
  bind(type, "math", &KernelBuilder::math);
  bind(type, "libdevice", &KernelBuilder::libdevice);
  bind(type, "inline_asm", &KernelBuilder::inlineAsm);
  bind(type, "arange", &KernelBuilder::arange);
  bind(type, "broadcast_to", &KernelBuilder::broadcastTo);
  bind(type, "broadcast", &KernelBuilder::broadcast);
  bind(type, "reshape", &KernelBuilder::reshape);
  bind(type, "expand_dims", &KernelBuilder::expandDims);
  bind(type, "permute", &KernelBuilder::permute);
  bind(type, "join", &KernelBuilder::join);
  bind(type, "split", &KernelBuilder::split);
  bind(type, "slice", &KernelBuilder::slice);
  bind(type, "concat", &KernelBuilder::concat);
  bind(type, "gather", &KernelBuilder::gather);
  bind(type, "load", &KernelBuilder::load);
  bind(type, "store", &KernelBuilder::store);
  bind(type, "atomic", &KernelBuilder::atomic);
  bind(type, "atomic_cas", &KernelBuilder::atomicCas);
  bind(type, "atomic_load", &KernelBuilder::atomicLoad);
  bind(type, "atomic_store", &KernelBuilder::atomicStore);
  bind(type, "clock", &KernelBuilder::clock);
  bind(type, "barrier", &KernelBuilder::barrier);
  bind(type, "await_launch", &KernelBuilder::awaitLaunch);
  bind(type, "admit_launch", &KernelBuilder::admitLaunch);
  bind(type, "make_block_pointer", &KernelBuilder::makeBlockPointer);
  bind(type, "advance", &KernelBuilder::advance);
  bind(type, "load_block", &KernelBuilder::loadBlock);
  bind(type, "store_block", &KernelBuilder::storeBlock);
  bind(type, "descriptor_parameter", &KernelBuilder::descriptorParameter);
  bind(type, "make_descriptor", &KernelBuilder::makeDescriptor);
  bind(type, "descriptor_load", &KernelBuilder::descriptorLoad);
  bind(type, "descriptor_store", &KernelBuilder::descriptorStore);
  bind(type, "descriptor_atomic", &KernelBuilder::descriptorAtomic);
  bind(type, "descriptor_gather", &KernelBuilder::descriptorGather);
  bind(type, "descriptor_scatter", &KernelBuilder::descriptorScatter);
  bind(type, "dot", &KernelBuilder::dot);
  bind(type, "dot_scaled", &KernelBuilder::dotScaled);
  bind(type, "reduce", &KernelBuilder::reduce);
  bind(type, "scan", &KernelBuilder::scan);
  bind(type, "map", &KernelBuilder::map);
  bind(type, "fold", &KernelBuilder::fold);
  bind(type, "accumulate", &KernelBuilder::accumulate);
  bind(type, "histogram", &KernelBuilder::histogram);
  bind(type, "hint", &KernelBuilder::hint);
  bind(type, "assume", &KernelBuilder::assume);
  bind(type, "print", &KernelBuilder::print);
  bind(type, "check", &KernelBuilder::check);
  bind(type, "merged_dtype", &KernelBuilder::mergedType);
  bind(type, "begin_if", &KernelBuilder::beginIf);
  bind(type, "enter_arm", &KernelBuilder::enterArm);
  bind(type, "end_if", &KernelBuilder::endIf);
  bind(type, "begin_for", &KernelBuilder::beginFor);
  bind(type, "begin_while", &KernelBuilder::beginWhile);
  bind(type, "begin_while_body", &KernelBuilder::beginWhileBody);
  bind(type, "end_loop", &KernelBuilder::endLoop);
  bind(type, "abandon_loop", &KernelBuilder::abandonLoop);
  bind(type, "loop_bounds", &KernelBuilder::loopBounds);
}

void bindBuilder(nb::module_& module) {
  nb::class_<Build> type(module, "KernelBuilder");
  type.def(nb::init<const std::string&, const Place&, nb::type_object_t<Tensor>>(), "name"_a, "place"_a,
           "tensor_class"_a);
  type.def_prop_rw(
      "place", [](const Build& build) { return Place{build.builder.loc}; },
      [](Build& build, const Place& place) { build.builder.loc = place.loc; });
  type.def_prop_rw(
      "is_debug", [](const Build& build) { return build.builder.isDebug; },
      [](Build& build, bool flag) { build.builder.isDebug = flag; });
  type.def_prop_rw(
      "checks_overflow", [](const Build& build) { return build.builder.checksOverflow; },
      [](Build& build, bool flag) { build.builder.checksOverflow = flag; });
  type.def_prop_rw(
      "has_older_types", [](const Build& build) { return build.builder.hasOlderTypes; },
      [](Build& build, bool flag) { build.builder.hasOlderTypes = flag; });
  // Makes `tensor` stand for `equal` from now on, if every later use of it will be able to see `equal`.
  type.def(
      "substitute",
      [](const Build& build, Tensor& tensor, const Tensor& equal) {
        if (!build.isFinished && tensor.build == build.id && build.builder.isInCurrentRegion(tensor.value))
          tensor = equal;
      },
      "tensor"_a, "equal"_a);
  type.def_static(
      "are_same", [](const Tensor& a, const Tensor& b) { return a.build == b.build && a.value == b.value; }, "a"_a,
      "b"_a);
  type.def("finish", [](Build& build) {
    build.isFinished = true;
    std::unique_ptr<Function> function = build.builder.finish();
    // The builder has checked each + - and * where it stands, but a shift may be meant to lose bits.
    if (build.builder.isDebug && build.builder.checksOverflow) checkOffsets(*function, {Opcode::Shl});
    return function;
  });
  bindOperations(type);
}

}  // namespace

void bindLang(nb::module_& module) {
  nb::class_<Function>(module, "Function")
      .def_ro("name", &Function::name)
      .def(
          "text", [](const Function& function, bool withPlaces) { return print(function, withPlaces); },
          "with_places"_a)
      .def("__str__", [](const Function& function) { return print(function); });

  nb::class_<Tensor>(module, "Tensor")
      .def_prop_ro("ir_name", [](const Tensor& tensor) { return irNameOf(tensor.type); })
      .def_prop_ro("shape", [](const Tensor& tensor) {
        nb::list extents;
        for (const int64_t extent : tensor.type.shape) extents.append(extent);
        return TupleOf<int>(nb::tuple(extents));
      });

  nb::class_<Place>(module, "Place")
      .def(
          "__init__",
          [](Place* place, std::string file, int line, int column, int endColumn, std::string text,
             const Place* caller) {
            const SourceLoc call = caller ? caller->loc : nullptr;
            new (place) Place{makeLoc({std::move(file), line, column, endColumn, std::move(text), call})};
          },
          "file"_a, "line"_a, "column"_a, "end_column"_a, "text"_a, "caller"_a.none())
      .def(
          "describe",
          [](const Place& place, const std::string& label, const std::string& message) {
            return describeAt(place.loc, label, message);
          },
          "label"_a, "message"_a);

  bindBuilder(module);
}

}  // namespace tegula
