execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE tegula_lang tegula_model tegula_tools)
tegula_use_headers(_core dlpack/dlpack.h tvm_ffi "pip install apache-tvm-ffi")
# The disk cache tells builds apart by this.
target_link_options(_core PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--build-id>)

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION tegula)
else()
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/tegula)
endif()
