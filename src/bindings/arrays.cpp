#include "bindings/arrays.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "cuda/gpu.h"
#include "support/error.h"

namespace tegula {
namespace {

// This layout and the next are fixed by version 1 of DLPack.
struct DLTensor {
  void* data;
  int32_t deviceType, deviceId;
  int32_t rank;
  uint8_t typeCode, typeBits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byteOffset;
};

}  // namespace

struct DLPackExchange {
  uint32_t major, minor;
  void *older, *allocate, *exportOwned, *importOwned;
  int (*view)(void* object, DLTensor* out);
  int (*currentStream)(int32_t deviceType, int32_t deviceId, void** out);
};

namespace {

constexpr int32_t kDLCpu = 1, kDLCuda = 2, kDLCudaHost = 3, kDLCudaManaged = 13;

struct ElementType {
  DType dtype;
  const char* signature;
  uint8_t code, bits;  // DLPack's
};

constexpr ElementType kElementTypes[] = {
    {DType::F32, "fp32", 2, 32}, {DType::BF16, "bf16", 4, 16},    {DType::F16, "fp16", 2, 16},
    {DType::I32, "i32", 0, 32},  {DType::I64, "i64", 0, 64},      {DType::I1, "u1", 6, 8},
    {DType::I8, "i8", 0, 8},     {DType::I16, "i16", 0, 16},      {DType::U8, "u8", 1, 8},
    {DType::U16, "u16", 1, 16},  {DType::U32, "u32", 1, 32},      {DType::U64, "u64", 1, 64},
    {DType::F64, "fp64", 2, 64}, {DType::F8E4, "fp8e4nv", 10, 8}, {DType::F8E5, "fp8e5", 12, 8},
};

const ElementType* elementTypeOf(const DLTensor& tensor) {
  for (const ElementType& type : kElementTypes) {
    if (type.code == tensor.typeCode && type.bits == tensor.typeBits && tensor.lanes == 1) return &type;
  }
  return nullptr;
}

uintptr_t pointerOf(const DLTensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.data) + tensor.byteOffset; }

nb::object helper(const char* name) {
  static nb::handle module;
  if (!module.is_valid()) module = nb::module_::import_("tegula.runtime.arrays").release();
  return module.attr(name);
}

// Classes that have such a table live for good, so that their addresses stay theirs.
const DLPackExchange* exchangeOf(PyTypeObject* type) {
  static std::vector<std::pair<PyTypeObject*, const DLPackExchange*>> known;
  for (const auto& [each, exchange] : known) {
    if (each == type) return exchange;
  }
  static PyObject* const attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const nb::handle cls(reinterpret_cast<PyObject*>(type));
  if (!nb::hasattr(cls, attribute)) return nullptr;

  const nb::object capsule = helper("exchange_table")(cls);
  const DLPackExchange* exchange = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) {
    exchange = static_cast<const DLPackExchange*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    if (exchange->major != 1 || !exchange->view || !exchange->currentStream) exchange = nullptr;
  }
  cls.inc_ref();
  return known.emplace_back(type, exchange).second;
}

// (address, type's name or None, GPU's ordinal or -1 for the host or None, shape, strides in elements or None)
nb::tuple readCapsule(nb::handle capsule) {
  const auto* tensor = static_cast<const DLTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (!tensor) throw nb::python_error();
  nb::list shape, strides;
  for (int axis = 0; axis < tensor->rank; ++axis) {
    shape.append(tensor->shape[axis]);
    if (tensor->strides) strides.append(tensor->strides[axis]);
  }
  const ElementType* type = elementTypeOf(*tensor);
  nb::object place = nb::none();
  if (tensor->deviceType == kDLCuda || tensor->deviceType == kDLCudaManaged) place = nb::int_(tensor->deviceId);
  if (tensor->deviceType == kDLCpu || tensor->deviceType == kDLCudaHost) place = nb::int_(Array::kHost);
  return nb::make_tuple(pointerOf(*tensor), type ? nb::object(nb::str(type->signature)) : nb::none(), place, shape,
                        tensor->strides ? nb::object(strides) : nb::none());
}

}  // namespace

const char* signatureName(DType dtype) {
  for (const ElementType& type : kElementTypes) {
    if (type.dtype == dtype) return type.signature;
  }
  TEGULA_UNREACHABLE("dtype");
}

std::optional<DType> dtypeInSignature(std::string_view name) {
  for (const ElementType& type : kElementTypes) {
    if (type.signature == name) return type.dtype;
  }
  return std::nullopt;
}

void ArrayReader::clear() {
  owners_.clear();
  kept_.clear();
}

std::optional<Array> ArrayReader::readDirectly(PyObject* object) {
  const DLPackExchange* exchange = exchangeOf(Py_TYPE(object));
  if (!exchange) return std::nullopt;
  DLTensor tensor{};
  if (exchange->view(object, &tensor) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  // A host array's whole storage is needed, of which DLPack says nothing.
  const ElementType* type = elementTypeOf(tensor);
  if (tensor.deviceType != kDLCuda || !type) return std::nullopt;
  if (owners_.empty() || owners_.back().gpu != tensor.deviceId) owners_.push_back({tensor.deviceId, exchange, nullptr});
  return Array{.pointer = pointerOf(tensor), .dtype = type->dtype, .place = tensor.deviceId};
}

std::optional<Array> ArrayReader::read(PyObject* object, std::string_view name) {
  if (const std::optional<Array> array = readDirectly(object)) return array;
  const nb::object view = helper("describe")(nb::handle(object), name);
  if (view.is_none()) return std::nullopt;
  const std::optional<DType> dtype = dtypeInSignature(nb::cast<std::string_view>(view[1]));
  TEGULA_CHECK(dtype.has_value());
  const Array array{.pointer = nb::cast<uintptr_t>(view[0]),
                    .dtype = *dtype,
                    .place = nb::cast<int>(view[2]),
                    .begin = nb::cast<uintptr_t>(view[3]),
                    .end = nb::cast<uintptr_t>(view[4]),
                    .writable = nb::cast<bool>(view[5])};
  if (array.place >= 0) owners_.push_back({array.place, nullptr, streamOf(view[6])});
  kept_.push_back(view);
  return array;
}

cuda::Stream ArrayReader::streamOn(int gpu) const {
  for (const Owner& owner : owners_) {
    if (owner.gpu != gpu) continue;
    void* stream = owner.stream;
    if (owner.exchange && owner.exchange->currentStream(kDLCuda, gpu, &stream) != 0) throw nb::python_error();
    return static_cast<cuda::Stream>(stream);
  }
  return streamOf(helper("current_stream")(gpu));
}

cuda::Stream streamOf(nb::handle number) {
  void* stream = PyLong_AsVoidPtr(number.ptr());
  if (!stream && PyErr_Occurred()) throw nb::python_error();
  return static_cast<cuda::Stream>(stream);
}

void bindArrays(nb::module_& module) {
  module.def("read_dlpack", &readCapsule);
  module.def("gpu_holding", &cuda::gpuHolding);
}

}  // namespace tegula
