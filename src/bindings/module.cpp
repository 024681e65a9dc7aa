#include <nanobind/nanobind.h>

NB_MODULE(_core, module) { module.doc() = "Tegula's compiler and runtime"; }
