# Parsing the standard library and fmt takes about a third of a typical source's compile time, so
# they are precompiled. GCC accepts the result only under the options that it was made with, so
# targets are grouped by their options, and each group that is large enough gets its own.
set(common_headers
    <algorithm> <array> <chrono> <cmath> <deque> <filesystem> <functional> <map> <memory> <numeric>
    <optional> <set> <span> <string> <unordered_map> <variant> <vector> <fmt/format.h>)
set(least_sources 10)

# Gives a target's C++ sources, less those with options of their own, which it marks to go without.
# GCC 12 accepts headers from another optimisation level, and can then crash.
function(sources_to_precompile target result)
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  set(plain "")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
    get_property(own_options SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS)
    if(own_options)
      set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
    else()
      list(APPEND plain ${source})
    endif()
  endforeach()
  set(${result} ${plain} PARENT_SCOPE)
endfunction()

# precompile_for(TARGET...): all of them have the same type and options.
function(precompile_for first)
  set(holder ${first}_headers)
  file(CONFIGURE OUTPUT ${holder}.cpp CONTENT "int main() {}\n")
  get_target_property(type ${first} TYPE)
  if(type STREQUAL EXECUTABLE)
    add_executable(${holder} EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/${holder}.cpp)
    target_precompile_headers(${holder} PRIVATE <gmock/gmock.h>)
    target_link_libraries(${holder} PRIVATE GTest::gmock)
  else()
    add_library(${holder} STATIC EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/${holder}.cpp)
  endif()
  get_target_property(options ${first} COMPILE_OPTIONS)
  set_target_properties(${holder} PROPERTIES COMPILE_OPTIONS "${options}")
  target_precompile_headers(${holder} PRIVATE ${common_headers})

  foreach(target IN ITEMS ${ARGV})
    target_precompile_headers(${target} REUSE_FROM ${holder})
  endforeach()
  foreach(target IN ITEMS ${holder} ${ARGV})
    target_compile_definitions(${target} PRIVATE
      $<TARGET_PROPERTY:fmt::fmt,INTERFACE_COMPILE_DEFINITIONS>)
  endforeach()
endfunction()

get_property(libraries GLOBAL PROPERTY lockstep_libraries)
get_property(cuda_tests GLOBAL PROPERTY lockstep_cuda_tests)
get_property(host_tests GLOBAL PROPERTY lockstep_host_tests)
set(groups "")
foreach(target IN LISTS libraries cuda_tests host_tests)
  get_target_property(type ${target} TYPE)
  get_target_property(options ${target} COMPILE_OPTIONS)
  sources_to_precompile(${target} sources)
  string(MD5 group "${type} ${options}")
  list(APPEND groups ${group})
  list(APPEND targets_${group} ${target})
  list(APPEND sources_${group} ${sources})
endforeach()

list(REMOVE_DUPLICATES groups)
foreach(group IN LISTS groups)
  list(LENGTH sources_${group} count)
  if(count GREATER_EQUAL least_sources)
    precompile_for(${targets_${group}})
  endif()
endforeach()
