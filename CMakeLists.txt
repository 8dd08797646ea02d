cmake_minimum_required(VERSION 3.25)

set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
set(CMAKE_CUDA_ARCHITECTURES 80 90 CACHE STRING "GPU architectures; each embeds PTX too")
set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
if(SKBUILD)
  include(cmake/wheel.cmake)
endif()
project(lockstep VERSION 0.1.0 LANGUAGES CXX CUDA)

option(LOCKSTEP_TESTS "Build the tests and benchmarks" ON)
option(LOCKSTEP_WERROR "Treat compiler warnings as errors" OFF)
option(LOCKSTEP_PRECOMPILE "Precompile common headers, for a faster first build" OFF)
option(LOCKSTEP_SANITIZE "Debug build under AddressSanitizer and UBSan, with costly checks" OFF)

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

foreach(folder IN ITEMS model reference device/kernels device/runtime device/cache device/engine
        device/variants traces harness/engines/witness properties harness/verdict harness/simulator
        harness/recorder harness/runner harness/minimiser harness/engines
        harness/variants harness/report harness/campaign harness/bench harness/qualify harness/cli
        harness/python)
  add_subdirectory(${folder})
endforeach()

if(LOCKSTEP_TESTS)
  enable_testing()
  add_custom_target(benchmarks)
  file(GLOB_RECURSE test_lists CONFIGURE_DEPENDS tests/CMakeLists.txt)
  foreach(test_list IN LISTS test_lists)
    cmake_path(GET test_list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
  include(cmake/bundle.cmake)
endif()

if(LOCKSTEP_PRECOMPILE)
  include(cmake/precompile.cmake)
endif()
include(cmake/install.cmake)
