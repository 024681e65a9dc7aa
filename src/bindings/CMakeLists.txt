find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE tegula_lang tegula_runtime)
# The disk cache tells builds apart by this.
target_link_options(_core PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--build-id>)

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION tegula)
else()
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/tegula)
endif()

# Lets the extension load while src/sim has only its header.
file(GLOB_RECURSE simulator CONFIGURE_DEPENDS ../sim/*.cpp)
if(NOT simulator)
  file(CONFIGURE OUTPUT no_sim.cpp CONTENT [[
#include "sim/sim.h"
#include "support/error.h"
namespace tegula::sim {
Module::Module(std::string_view) { TEGULA_UNREACHABLE("no simulator"); }
Counters Module::run(const LaunchPlan&, Grid, std::span<const uint64_t>, std::span<const HostStorage>, const Options&) const { return {}; }
}]])
  target_sources(_core PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/no_sim.cpp)
endif()
