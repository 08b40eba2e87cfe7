# A user's CMake project. ./dev install-check copies the README's example beside it.
cmake_minimum_required(VERSION 3.13)
project(example C)

find_package(Tapegrad 1.0 REQUIRED COMPONENTS static onnx)

add_executable(shared example.c)
target_link_libraries(shared Tapegrad::tapegrad Tapegrad::jemalloc)

add_executable(static example.c)
target_link_libraries(static Tapegrad::static)

add_executable(onnx fine_tune.c)
target_link_libraries(onnx Tapegrad::onnx)
