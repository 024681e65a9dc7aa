# Installs the library that is built already, and then builds and runs a copy of examples/cpp against only that.
# Takes SOURCE, BUILD, COMPILER, FLAGS and GENERATOR.
execute_process(COMMAND mktemp -d OUTPUT_VARIABLE outside OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(ENV{TEGULA_CACHE_DIR} ${outside}/cache)

function(run)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    file(REMOVE_RECURSE ${outside})
    message(FATAL_ERROR "failed: ${ARGN}")
  endif()
endfunction()

file(COPY ${SOURCE}/examples/cpp DESTINATION ${outside})
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${outside}/prefix)
run(${CMAKE_COMMAND} -S ${outside}/cpp -B ${outside}/build -G ${GENERATOR} -DCMAKE_PREFIX_PATH=${outside}/prefix
    -DCMAKE_CXX_COMPILER=${COMPILER} "-DCMAKE_CXX_FLAGS=${FLAGS} -Wall -Wextra -Wpedantic -Werror"
    -DCMAKE_NO_SYSTEM_FROM_IMPORTED=ON)
run(${CMAKE_COMMAND} --build ${outside}/build)
run(${outside}/build/kernels cpu sim)
file(REMOVE_RECURSE ${outside})
