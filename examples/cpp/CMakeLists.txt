cmake_minimum_required(VERSION 3.22)
project(kernels LANGUAGES CXX)

find_package(tegula 0.1 REQUIRED)

add_executable(kernels kernels.cpp)
target_link_libraries(kernels PRIVATE tegula::tegula)
