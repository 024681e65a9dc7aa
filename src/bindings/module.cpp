#include "bindings/bindings.h"
#include "support/error.h"

namespace tegula {
namespace {

nb::object errorClass(const char* name) { return nb::module_::import_("tegula.errors").attr(name); }

const char* classNameOf(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::Compilation: return "CompilationError";
    case ErrorKind::Launch: return "LaunchError";
    case ErrorKind::Execution: return "ExecutionError";
    case ErrorKind::OutOfResources: return "TegulaError";  // without the figures that the exact class needs
    case ErrorKind::Assembler: return "PTXASError";
    case ErrorKind::Driver: return "DriverError";
  }
  return "TegulaError";
}

// A message quotes the user's source, which need not be valid UTF-8.
nb::object messageOf(const std::exception& error) {
  const std::string_view text = error.what();
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), Py_ssize_t(text.size()), "replace"));
}

void raise(const nb::object& error) { PyErr_SetObject(error.type().ptr(), error.ptr()); }

// Lets other exceptions pass, to nanobind's own translator.
void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const OutOfResources& error) {
    raise(errorClass("OutOfResources")(error.required, error.limit, error.resource.c_str(), messageOf(error)));
  } catch (const UserError& error) {
    raise(errorClass(classNameOf(error.kind()))(messageOf(error)));
  } catch (const InternalError& error) {
    raise(errorClass("InternalError")(messageOf(error)));
  }
}

}  // namespace

void setPythonError() noexcept {
  try {
    translate(std::current_exception(), nullptr);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

void checkSignals() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace tegula

NB_MODULE(_core, module) {
  using namespace tegula;
  module.doc() = "Tegula's compiler and runtime";
  nb::register_exception_translator(translate);
  bindLang(module);
  bindRuntime(module);
  bindSim(module);
  bindTuning(module);
  bindModel(module);
  bindTools(module);
}
