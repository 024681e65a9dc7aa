#include "bindings/signature.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "bindings/arrays.h"
#include "support/error.h"

namespace tegula {
namespace {

std::string_view textOf(nb::handle name) { return nb::cast<std::string_view>(name); }

Signature::Slot slotOf(nb::handle parameter) {
  const nb::object name = parameter.attr("name"), type = parameter.attr("forced_type");
  const nb::tuple defaults(parameter.attr("defaults"));
  Signature::Slot slot{name.ptr(), defaults.size() > 0 ? PyTuple_GET_ITEM(defaults.ptr(), 0) : nullptr, {textOf(name)}};
  slot.isConstant = nb::cast<bool>(parameter.attr("is_constexpr"));
  slot.rule.specializesOne = nb::cast<bool>(parameter.attr("specializes_one"));
  slot.rule.specializesAlignment = nb::cast<bool>(parameter.attr("specializes_alignment"));
  if (!type.is_none()) {
    const std::string_view spelling = textOf(type);
    slot.rule.isPointer = spelling.starts_with('*');
    slot.rule.dtype = dtypeInSignature(spelling.substr(slot.rule.isPointer));
    if (!slot.rule.dtype) {
      throw wrongLaunch("$0 is declared $1, which cannot be passed to a kernel", slot.rule.name, spelling);
    }
  }
  return slot;
}

}  // namespace

Signature::Signature(std::string kernelName, const nb::tuple& parameters, const nb::tuple& optionNames)
    : kernelName_(std::move(kernelName)), parameterCount_(parameters.size()) {
  for (const nb::handle parameter : parameters) slots_.push_back(slotOf(parameter));
  for (const nb::handle name : optionNames) {
    for (size_t i = 0; i < parameterCount_; ++i) {
      if (slots_[i].rule.name == textOf(name)) slots_[i].option = int(slots_.size());
    }
    slots_.push_back({.name = name.ptr(), .defaultValue = nullptr, .rule = {textOf(name)}, .isConstant = true});
  }
}

// Keywords mostly come in the order of the parameters, and interned.
size_t Signature::slotNamed(PyObject* name, size_t guess) const {
  if (guess < parameterCount_ && slots_[guess].name == name) return guess;
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (slots_[i].name == name) return i;
  }
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (PyUnicode_Compare(slots_[i].name, name) == 0) return i;
  }
  refuseKeyword(name);
}

void Signature::bind(PythonCall call, std::vector<PyObject*>& values) const {
  if (call.positionalCount > parameterCount_) {
    throw wrongLaunch("$0 takes $1 arguments, but was given $2", kernelName_, parameterCount_, call.positionalCount);
  }
  values.assign(slots_.size(), nullptr);
  std::copy_n(call.values, call.positionalCount, values.begin());

  const size_t keywordCount = call.keywords ? PyTuple_GET_SIZE(call.keywords) : 0;
  for (size_t i = 0, slot = call.positionalCount; i < keywordCount; ++i, ++slot) {
    slot = slotNamed(PyTuple_GET_ITEM(call.keywords, i), slot);
    if (values[slot]) throw wrongLaunch("$0 was given $1 twice", kernelName_, slots_[slot].rule.name);
    values[slot] = call.values[call.positionalCount + i];
    if (slots_[slot].option >= 0) values[slots_[slot].option] = values[slot];
  }
  for (size_t i = call.positionalCount; i < parameterCount_; ++i) {
    if (!values[i]) values[i] = slots_[i].defaultValue;
    if (!values[i]) refuseMissing(values);
  }
}

void Signature::refuseKeyword(PyObject* name) const {
  nb::list names;
  for (const Slot& slot : slots_) names.append(nb::handle(slot.name));
  const nb::list similar(nb::module_::import_("difflib").attr("get_close_matches")(nb::handle(name), names, 1));
  UserError error = wrongLaunch("$0 has no parameter or launch option called $1", kernelName_, textOf(name));
  if (similar.size() > 0) error.help(format("did you mean $0?", textOf(similar[0])));
  throw UserError(error);
}

void Signature::refuseMissing(std::span<PyObject* const> values) const {
  std::vector<std::string_view> missing;
  for (size_t i = 0; i < parameterCount_; ++i) {
    if (!values[i] && !slots_[i].defaultValue) missing.push_back(slots_[i].rule.name);
  }
  throw wrongLaunch("$0 was given no value for $1", kernelName_, join(missing));
}

}  // namespace tegula
