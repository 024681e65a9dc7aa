// Finds the memory behind a Python array.
#pragma once

#include <vector>

#include "bindings/bindings.h"
#include "cuda/driver.h"
#include "runtime/executors/arguments.h"

struct DLPackExchangeAPI;

namespace tegula {

// Reads the arrays of one launch, and tells its arguments their streams. PyTorch's GPU tensors come through DLPack's
// table of C functions, without Python; tegula/runtime/arrays.py describes all other arrays.
class ArrayReader {
 public:
  explicit ArrayReader(Arguments& arguments) : arguments_(arguments) {}

  void clear();

  // Empty if the object is no array.
  std::optional<Array> read(PyObject* object, std::string_view name);

  // Empty also if it would take Python to tell.
  std::optional<Array> readDirectly(PyObject* object);

  // For a launch that is given none: the current stream of the framework that owns the first array on that GPU, unless
  // another array's is being captured. The launch then keeps in order with those of all the arrays there.
  cuda::Stream streamOn(int gpu);

 private:
  struct Owner {
    int gpu;
    const DLPackExchangeAPI* exchange = nullptr;
    std::optional<cuda::Stream> named = std::nullopt;  // with neither, it is PyTorch's current stream

    cuda::Stream stream() const;
  };

  Arguments& arguments_;
  std::vector<Owner> owners_;
  std::vector<cuda::Stream> streams_;  // kept so that `streamOn` need not allocate
  std::vector<nb::object> kept_;       // what keeps exported memory alive
};

cuda::Stream streamOf(nb::handle number);
uintptr_t numberOf(cuda::Stream stream);

// "i32", "u1", "fp8e4nv": types as Triton's signatures spell them.
const char* signatureName(DType dtype);
std::optional<DType> dtypeInSignature(std::string_view name);

}  // namespace tegula
