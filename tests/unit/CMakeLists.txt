find_package(GTest REQUIRED)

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
