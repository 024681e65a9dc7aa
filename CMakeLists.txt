cmake_minimum_required(VERSION 3.22)
project(tegula VERSION 0.1.0 LANGUAGES CXX)

option(TEGULA_PYTHON "Build the Python extension" ON)
option(TEGULA_TESTS "Build the C++ tests" OFF)
option(TEGULA_WERROR "Treat warnings as errors" OFF)
option(TEGULA_PRECOMPILE "Precompile the standard headers, which shortens a clean build" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  if(TEGULA_PRECOMPILE)
    # Without these, ccache passes over every file that uses a precompiled header.
    list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros)
    add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
  endif()
endif()
find_package(Threads REQUIRED)

add_library(tegula_flags INTERFACE)
target_include_directories(tegula_flags INTERFACE src)
# The executors agree bit for bit only if the host compiler forms no FMAs of its own.
target_compile_options(tegula_flags INTERFACE -ffp-contract=off -Wall -Wextra -Wno-sign-compare
                       -Wno-missing-field-initializers $<$<BOOL:${TEGULA_WERROR}>:-Werror>)
target_link_libraries(tegula_flags INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

set(TEGULA_STANDARD_HEADERS <algorithm> <array> <bit> <charconv> <cmath> <cstring> <functional> <limits> <map> <memory>
                            <optional> <span> <string> <unordered_map> <unordered_set> <vector>)

# Makes a library, with no code of its own, whose precompiled headers other targets reuse.
function(tegula_header_set name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE tegula_flags)
  target_precompile_headers(${name} PRIVATE ${TEGULA_STANDARD_HEADERS} ${ARGN})
endfunction()

if(TEGULA_PRECOMPILE)
  tegula_header_set(standard_headers)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # Precompiling changes what GCC inlines, and with that its false alarms inside the standard library.
    foreach(warning array-bounds free-nonheap-object maybe-uninitialized restrict stringop-overflow stringop-overread)
      target_compile_options(tegula_flags INTERFACE -Wno-error=${warning})
    endforeach()
  endif()
endif()

# One library for each folder of src/, followed by the folders that it may include.
function(tegula_folder name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  list(TRANSFORM ARGN PREPEND tegula_)
  add_library(tegula_${name} STATIC ${sources})
  target_link_libraries(tegula_${name} PUBLIC tegula_flags ${ARGN})
  if(TEGULA_PRECOMPILE)
    target_precompile_headers(tegula_${name} REUSE_FROM standard_headers)
  endif()
endfunction()

tegula_folder(support)
tegula_folder(layout support)
tegula_folder(target support)
tegula_folder(launch support)
tegula_folder(ir layout)
tegula_folder(lang ir)
tegula_folder(analysis ir)
tegula_folder(opt analysis)
tegula_folder(schedule analysis target launch)
tegula_folder(ptx ir target launch)
tegula_folder(compile opt schedule ptx)
tegula_folder(cpu ir launch)
tegula_folder(sim launch target)
tegula_folder(cuda launch target)
tegula_folder(model target)
tegula_folder(runtime compile cpu sim cuda)
tegula_folder(tools runtime)

# The loops that kernels spend their time in on the host rely on the vectorizer.
set_source_files_properties(src/ir/evaluate.cpp src/cpu/accesses.cpp src/cpu/dot.cpp src/cpu/strided.cpp PROPERTIES
                            COMPILE_OPTIONS "-ftree-vectorize;-fno-math-errno;-fno-trapping-math" SKIP_PRECOMPILE_HEADERS ON)

if(TEGULA_PYTHON)
  add_subdirectory(src/bindings)
endif()
if(TEGULA_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
