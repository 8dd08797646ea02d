# simulator_library(TARGET FILE_NAME EXPORTS_MAP HEADERS): a shared library in lib/simulator, which
# is loaded into programs that we know nothing about.
function(simulator_library target file_name exports headers)
  add_library(${target} SHARED)
  target_link_libraries(${target} PRIVATE ${headers})
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${exports}
    LINKER:-Bsymbolic,--no-undefined,-z,nodelete)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${file_name} SUFFIX ""
    LIBRARY_OUTPUT_DIRECTORY ${LOCKSTEP_SIMULATOR_FOLDER}
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${exports})
endfunction()

# add_joined_sources(TARGET GROUP HEADERS source...)
#
# These small files spend most of their time on the same headers, so a group is compiled as one. Its
# object library is never built: it gives clang-tidy and editors a command for each file.
function(add_joined_sources target group headers)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  list(TRANSFORM ARGN REPLACE ".+" "#include \"${folder}/\\0\"" OUTPUT_VARIABLE lines)
  list(JOIN lines "\n" lines)
  file(CONFIGURE OUTPUT joined_${group}.cpp CONTENT "${lines}\n")
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/joined_${group}.cpp)
  add_library(${target}_${group}_files OBJECT EXCLUDE_FROM_ALL ${ARGN})
  target_link_libraries(${target}_${group}_files PRIVATE ${headers})
endfunction()

# Nothing replaces our functions at load time, so they may be inlined and called directly.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>")
# For code that runs for each instruction of a kernel. Without the last three, GCC copies a row with
# `rep movs`, which is slow to start.
set(hot_options -O2 -march=x86-64-v3
  "$<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic;-fpeel-loops;-mstringop-strategy=libcall;-mmove-max=256;-mstore-max=256>")

foreach(folder IN ITEMS devices memory events ptx exec checkers control host api)
  add_subdirectory(${folder})
endforeach()
