# A user's CMake project. ./dev install-check puts the README's example and the release's bundle beside it.
cmake_minimum_required(VERSION 3.14)
project(example C)

add_subdirectory(bundle)

add_executable(example example.c)
target_link_libraries(example PRIVATE Tapegrad::tapegrad -static)
