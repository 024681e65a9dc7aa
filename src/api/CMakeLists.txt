# libtegula, which shows only what include/tegula declares, and the package that `find_package(tegula)` finds.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(tegula SHARED $<TARGET_OBJECTS:tegula_api>)
add_library(tegula::tegula ALIAS tegula)
target_link_libraries(tegula PRIVATE tegula_lang tegula_runtime)
target_compile_features(tegula INTERFACE cxx_std_20)
target_include_directories(tegula INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                            $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# The disk cache tells builds apart by the build id.
target_link_options(tegula PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--build-id,--exclude-libs,ALL,--no-undefined>)
set_target_properties(tegula PROPERTIES SOVERSION 1 LINKER_LANGUAGE CXX)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/tegula)
write_basic_package_version_file(tegula-config-version.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS tegula EXPORT tegula)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/tegula TYPE INCLUDE)
install(EXPORT tegula NAMESPACE tegula:: FILE tegula-config.cmake DESTINATION ${package})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tegula-config-version.cmake DESTINATION ${package})
