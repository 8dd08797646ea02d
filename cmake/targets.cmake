# lockstep_library(NAME [SOURCES file...] [USES target...])
#
# The repository root is on no include path. Each library exposes its own folder alone, under its
# path from the root, so a header can be included only by a target that lists its library in USES.
function(lockstep_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  set(root ${PROJECT_BINARY_DIR}/include/${name})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)
  if(arg_SOURCES)
    add_library(${name} STATIC ${arg_SOURCES})
    set(scope PUBLIC)
  else()
    add_library(${name} INTERFACE)
    set(scope INTERFACE)
  endif()
  target_include_directories(${name} ${scope} ${root})
  target_link_libraries(${name} ${scope} ${arg_USES})
endfunction()

# lockstep_test(NAME [CUDA] SOURCES file... [USES target...])
#
# One GoogleTest program. With CUDA, it runs on the simulator.
function(lockstep_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "CUDA" "" "SOURCES;USES")
  add_executable(${name} ${arg_SOURCES})
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  target_link_libraries(${name} PRIVATE ${arg_USES} GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name})
  if(arg_CUDA)
    set_tests_properties(${name} PROPERTIES
      ENVIRONMENT LD_PRELOAD=${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/simulator/libcudart.so.13)
  endif()
endfunction()
