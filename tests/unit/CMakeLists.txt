find_package(GTest QUIET)
if(NOT GTest_FOUND)
  include(FetchContent)
  set(BUILD_GMOCK OFF)
  set(INSTALL_GTEST OFF)
  FetchContent_Declare(googletest GIT_REPOSITORY https://github.com/google/googletest GIT_TAG v1.15.2 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(googletest)
endif()

if(TEGULA_PRECOMPILE)
  # Otherwise the header would be compiled with -fPIC and the programs with -fPIE, and it would not fit them.
  set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
  tegula_header_set(test_headers <gtest/gtest.h>)
  target_compile_options(test_headers PRIVATE -O0)
  target_link_libraries(test_headers PRIVATE GTest::gtest_main)
endif()

# tests/unit/NAME/ tests src/NAME/.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM folders CMakeLists.txt)
if(NOT TEGULA_LIBRARY)
  list(REMOVE_ITEM folders api)
endif()
foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(test_${folder} ${sources})
  target_compile_options(test_${folder} PRIVATE -O0)
  target_link_libraries(test_${folder} PRIVATE tegula_${folder} GTest::gtest_main)
  if(TEGULA_PRECOMPILE)
    target_precompile_headers(test_${folder} REUSE_FROM test_headers)
  endif()
  add_test(NAME ${folder} COMMAND test_${folder})
endforeach()

if(TEGULA_LIBRARY)
  add_test(NAME installed_library
           COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR}
                   -DCOMPILER=${CMAKE_CXX_COMPILER} -DFLAGS=${CMAKE_CXX_FLAGS} -DGENERATOR=${CMAKE_GENERATOR}
                   -P ${PROJECT_SOURCE_DIR}/tests/installed_library.cmake)
endif()

add_test(NAME cpu_portable COMMAND test_cpu)
set_tests_properties(cpu_portable PROPERTIES ENVIRONMENT TEGULA_NO_AVX2=1)

# The tests of analyses and passes hold them to what the cpu executor computes.
file(GLOB sources CONFIGURE_DEPENDS ../support/*.cpp)
add_library(test_helpers STATIC ${sources})
target_compile_options(test_helpers PRIVATE -O0)
target_include_directories(test_helpers PUBLIC ../support)
target_link_libraries(test_helpers PUBLIC tegula_cpu)
foreach(folder analysis opt schedule compile)
  target_link_libraries(test_${folder} PRIVATE test_helpers)
endforeach()
target_link_libraries(test_schedule PRIVATE tegula_compile tegula_lang)
set_source_files_properties(compile/case_files.cpp PROPERTIES
                            COMPILE_DEFINITIONS TEGULA_FILE_TESTS="${PROJECT_SOURCE_DIR}/tests/ir")

# Without NVIDIA's header there is no mock driver, and the tests that need it skip.
find_program(NVCC nvcc)
get_filename_component(toolkit "${NVCC}/../.." ABSOLUTE)
find_path(CUDA_HEADERS cuda.h HINTS ${toolkit}/include /usr/local/cuda/include)
target_include_directories(test_cuda PRIVATE ../runtime)
if(CUDA_HEADERS)
  add_library(mock_driver MODULE ../runtime/mock_driver.cpp)
  target_include_directories(mock_driver SYSTEM PRIVATE ${CUDA_HEADERS})
  target_compile_options(mock_driver PRIVATE -O0 -fvisibility=default)
  add_dependencies(test_cuda mock_driver)
  target_compile_definitions(test_cuda PRIVATE MOCK_DRIVER="$<TARGET_FILE:mock_driver>")
else()
  target_compile_definitions(test_cuda PRIVATE MOCK_DRIVER="")
endif()
