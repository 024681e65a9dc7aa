add_library(mutator OBJECT mutator.cpp)
target_compile_options(mutator PRIVATE -fno-sanitize=all)

# Makes fuzz_NAME from NAME.cpp and these folders of src/.
function(tegula_fuzzer name)
  list(TRANSFORM ARGN PREPEND tegula_)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE mutator ${ARGN})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endfunction()

tegula_fuzzer(ir ir)
tegula_fuzzer(lowering compile cpu)
tegula_fuzzer(emitting runtime)
tegula_fuzzer(ptx sim)
