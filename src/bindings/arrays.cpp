#include "bindings/arrays.h"

#include <dlpack/dlpack.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <array>

#include "cuda/streams.h"
#include "support/error.h"

namespace tegula {
namespace {

struct ElementType {
  DType dtype;
  const char* signature;
  DLDataTypeCode code;
  uint8_t bits;
};

constexpr ElementType kElementTypes[] = {
    {DType::F32, "fp32", kDLFloat, 32},
    {DType::BF16, "bf16", kDLBfloat, 16},
    {DType::F16, "fp16", kDLFloat, 16},
    {DType::I32, "i32", kDLInt, 32},
    {DType::I64, "i64", kDLInt, 64},
    {DType::I1, "u1", kDLBool, 8},
    {DType::I8, "i8", kDLInt, 8},
    {DType::I16, "i16", kDLInt, 16},
    {DType::U8, "u8", kDLUInt, 8},
    {DType::U16, "u16", kDLUInt, 16},
    {DType::U32, "u32", kDLUInt, 32},
    {DType::U64, "u64", kDLUInt, 64},
    {DType::F64, "fp64", kDLFloat, 64},
    {DType::F8E4, "fp8e4nv", kDLFloat8_e4m3fn, 8},
    {DType::F8E5, "fp8e5", kDLFloat8_e5m2, 8},
};

const ElementType* elementTypeOf(const DLTensor& tensor) {
  for (const ElementType& type : kElementTypes) {
    if (tensor.dtype.code == type.code && tensor.dtype.bits == type.bits && tensor.dtype.lanes == 1) return &type;
  }
  return nullptr;
}

uintptr_t pointerOf(const DLTensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset; }

// PyTorch gives a tensor without memory the address of its offset into a storage at 0. No offset reaches a terabyte and
// most of a GPU's addresses do, so few tensors need to be asked for theirs. Where an allocator does hand out low
// addresses, it hands out the same ones again and again.
bool lacksMemory(PyObject* object, const DLTensor& tensor) {
  constexpr uintptr_t kBeyondOffsets = uintptr_t(1) << 40;
  const uintptr_t pointer = pointerOf(tensor);
  if (pointer >= kBeyondOffsets || std::count(tensor.shape, tensor.shape + tensor.ndim, 0) != 0) return false;
  static std::array<uintptr_t, 1021> foundReal;  // guarded by the GIL
  uintptr_t& known = foundReal[pointer % foundReal.size()];
  if (pointer != 0 && pointer == known) return false;
  if (pointer == nb::cast<uintptr_t>(nb::handle(object).attr("storage_offset")()) * (tensor.dtype.bits / 8))
    return true;
  known = pointer;
  return false;
}

nb::object helper(const char* name) {
  static nb::handle module;
  if (!module.is_valid()) module = nb::module_::import_("tegula.runtime.arrays").release();
  return module.attr(name);
}

// Classes that have such a table live for good, so that their addresses stay theirs.
const DLPackExchangeAPI* exchangeOf(PyTypeObject* type) {
  static std::vector<std::pair<PyTypeObject*, const DLPackExchangeAPI*>> known;
  for (const auto& [each, exchange] : known) {
    if (each == type) return exchange;
  }
  static PyObject* const attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const nb::handle cls(reinterpret_cast<PyObject*>(type));
  if (!nb::hasattr(cls, attribute)) return nullptr;

  const nb::object capsule = helper("exchange_table")(cls);
  const DLPackExchangeAPI* exchange = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) {
    exchange = static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    if (exchange->header.version.major != DLPACK_MAJOR_VERSION || !exchange->dltensor_from_py_object_no_sync ||
        !exchange->current_work_stream)
      exchange = nullptr;
  }
  cls.inc_ref();
  return known.emplace_back(type, exchange).second;
}

// (address, type's name or None, GPU's ordinal or -1 for the host or None, shape, strides in elements or None, whether
// a write reaches the array and may)
nb::tuple readCapsule(nb::handle capsule) {
  const DLManagedTensorVersioned* versioned = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned")) {
    versioned = static_cast<const DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
    const uint32_t major = versioned->version.major;
    if (major != DLPACK_MAJOR_VERSION) throw nb::buffer_error(format("it has version $0 of DLPack", major).c_str());
  }
  const auto* tensor =
      versioned ? &versioned->dl_tensor : static_cast<const DLTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (!tensor) throw nb::python_error();
  nb::list shape, strides;
  for (int axis = 0; axis < tensor->ndim; ++axis) {
    shape.append(tensor->shape[axis]);
    if (tensor->strides) strides.append(tensor->strides[axis]);
  }
  const ElementType* type = elementTypeOf(*tensor);
  nb::object place = nb::none();
  if (tensor->device.device_type == kDLCUDA || tensor->device.device_type == kDLCUDAManaged)
    place = nb::int_(tensor->device.device_id);
  if (tensor->device.device_type == kDLCPU || tensor->device.device_type == kDLCUDAHost) place = nb::int_(Array::kHost);
  return nb::make_tuple(
      pointerOf(*tensor), type ? nb::object(nb::str(type->signature)) : nb::none(), place, shape,
      tensor->strides ? nb::object(strides) : nb::none(),
      !versioned || (versioned->flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)) == 0);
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
  const DLPackExchangeAPI* exchange = exchangeOf(Py_TYPE(object));
  if (!exchange) return std::nullopt;
  DLTensor tensor{.device = {kDLCPU}};
  if (exchange->dltensor_from_py_object_no_sync(object, &tensor) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  // A host array's whole storage is needed, of which DLPack says nothing.
  const ElementType* type = elementTypeOf(tensor);
  if (tensor.device.device_type != kDLCUDA || !type || lacksMemory(object, tensor)) return std::nullopt;
  if (owners_.empty() || owners_.back().gpu != tensor.device.device_id || !owners_.back().exchange) {
    owners_.push_back({tensor.device.device_id, exchange});
  }
  return Array{.pointer = pointerOf(tensor), .dtype = type->dtype, .place = tensor.device.device_id};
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
  kept_.push_back(view);
  if (array.place < 0) return array;
  Owner& owner = owners_.emplace_back(Owner{array.place});
  if (!view[6].is_none()) {
    const cuda::ArrayStream told{array.place, streamOf(view[6]), nb::cast<bool>(view[7])};
    arguments_.addStream(told);
    if (!told.isHandover) owner.named = told.stream;
  }
  return array;
}

cuda::Stream ArrayReader::Owner::stream() const {
  if (!exchange) return named ? *named : streamOf(helper("current_stream")(gpu));
  void* current = nullptr;
  if (exchange->current_work_stream(kDLCUDA, gpu, &current) != 0) throw nb::python_error();
  return static_cast<cuda::Stream>(current);
}

cuda::Stream ArrayReader::streamOn(int gpu) {
  if (owners_.size() == 1 && owners_[0].gpu == gpu) return owners_[0].stream();
  streams_.clear();
  for (const Owner& owner : owners_) {
    if (owner.gpu != gpu) continue;
    if (cuda::Stream stream = owner.stream(); std::ranges::count(streams_, stream) == 0) streams_.push_back(stream);
  }
  if (streams_.size() <= 1) return streams_.empty() ? Owner{gpu}.stream() : streams_[0];
  for (cuda::Stream stream : streams_) arguments_.addStream({gpu, stream});
  const auto captured =
      std::ranges::find_if(streams_, [&](cuda::Stream stream) { return cuda::isCapturing(cuda::gpuAt(gpu), stream); });
  return captured == streams_.end() ? streams_[0] : *captured;
}

cuda::Stream streamOf(nb::handle number) {
  void* stream = PyLong_AsVoidPtr(number.ptr());
  if (!stream && PyErr_Occurred()) throw nb::python_error();
  return static_cast<cuda::Stream>(stream);
}

uintptr_t numberOf(cuda::Stream stream) { return reinterpret_cast<uintptr_t>(stream); }

void bindArrays(nb::module_& module) {
  // A launch may call these, and named arguments would slow that.
  module.def("read_dlpack", &readCapsule,
             nb::sig("def read_dlpack(capsule: object, /) -> tuple[int, str | None, int | None, list[int], list[int] | "
                     "None, bool]"));
  module.def("gpu_holding", &cuda::gpuHolding, nb::sig("def gpu_holding(address: int, /) -> int"));
  module.def(
      "handover_stream", [](int gpu) { return numberOf(cuda::handoverStream(cuda::gpuAt(gpu))); },
      nb::sig("def handover_stream(gpu: int, /) -> int"));
}

}  // namespace tegula
