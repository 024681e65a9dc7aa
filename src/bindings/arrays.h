// Finds the memory behind a Python array.
#pragma once

#include <vector>

#include "bindings/bindings.h"
#include "cuda/driver.h"
#include "runtime/arguments.h"

namespace tegula {

struct DLPackExchange;

// Reads the arrays of one launch. GPU arrays whose class offers DLPack's table of C functions, as PyTorch's does, take
// no Python call; tegula/runtime/arrays.py describes all others.
class ArrayReader {
 public:
  void clear();

  // Empty if the object is no array.
  std::optional<Array> read(PyObject* object, std::string_view name);

  // Empty also if it would take Python to tell.
  std::optional<Array> readDirectly(PyObject* object);

  // The current stream on that GPU of the framework that owns the first array there.
  cuda::Stream streamOn(int gpu) const;

 private:
  struct Owner {
    int gpu;
    const DLPackExchange* exchange;  // null where `stream` is known
    cuda::Stream stream;
  };

  std::vector<Owner> owners_;
  std::vector<nb::object> kept_;  // what keeps exported memory alive
};

cuda::Stream streamOf(nb::handle number);

// "i32", "u1", "fp8e4nv": types as Triton's signatures spell them.
const char* signatureName(DType dtype);
std::optional<DType> dtypeInSignature(std::string_view name);

}  // namespace tegula
