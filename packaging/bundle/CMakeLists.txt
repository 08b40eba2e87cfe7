# For add_subdirectory and FetchContent. Link Tapegrad::tapegrad.
cmake_minimum_required(VERSION 3.14)
project(Tapegrad C)
if(MSVC)
  message(FATAL_ERROR "Tapegrad builds with GCC or Clang. MSVC can link the DLL that MinGW builds.")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tapegrad STATIC ${sources})
add_library(Tapegrad::tapegrad ALIAS tapegrad)
set_target_properties(tapegrad PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(tapegrad PUBLIC .)

# Without optimization the kernels are tens of times slower, so a debug build has it too.
set(TAPEGRAD_OPTIMIZATION -O2 CACHE STRING "The flag that optimizes Tapegrad, whatever the build type")
target_compile_options(tapegrad PRIVATE
  ${TAPEGRAD_OPTIMIZATION} -fexceptions -fno-math-errno -ffunction-sections -fdata-sections)
if(UNIX)
  find_package(Threads REQUIRED)
  target_link_libraries(tapegrad PUBLIC m Threads::Threads)
endif()
