find_package(GTest QUIET)
if(NOT GTest_FOUND)
  include(FetchContent)
  set(BUILD_GMOCK OFF)
  set(INSTALL_GTEST OFF)
  FetchContent_Declare(googletest GIT_REPOSITORY https://github.com/google/googletest GIT_TAG v1.15.2 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(googletest)
endif()

# tests/unit/NAME/ tests src/NAME/.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM folders CMakeLists.txt)
foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(test_${folder} ${sources})
  target_compile_options(test_${folder} PRIVATE -O0)
  target_link_libraries(test_${folder} PRIVATE tegula_${folder} GTest::gtest_main)
  add_test(NAME ${folder} COMMAND test_${folder})
endforeach()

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
set_source_files_properties(compile/file_tests.cpp PROPERTIES
                            COMPILE_DEFINITIONS TEGULA_FILE_TESTS="${PROJECT_SOURCE_DIR}/tests/ir")
