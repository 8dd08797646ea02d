# The real library says which symbols and error texts the stand-in needs.
execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only ${CUDA_CUDART}
                OUTPUT_VARIABLE symbol_table COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "_*cuda[A-Z][A-Za-z0-9_]*" real_exports "${symbol_table}")
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated.cpp)
add_executable(lockstep_cudart_generator api/generate.cpp)
target_link_libraries(lockstep_cudart_generator PRIVATE CUDA::cudart)
set_target_properties(lockstep_cudart_generator PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(OUTPUT ${generated}
  COMMAND lockstep_cudart_generator ${generated} ${real_exports}
  DEPENDS lockstep_cudart_generator
  COMMENT "Generating the simulator's stubs")

lockstep_library(lockstep_sim_runtime_headers
  USES lockstep_sim_checkers lockstep_sim_control lockstep_sim_exec CUDA::toolkit fmt::fmt
       Threads::Threads)

set(sources
  context.cpp context_memory.cpp control_entry.cpp device_model.cpp graph.cpp loaded_files.cpp
  operation.cpp pinned_guard.cpp process.cpp registry.cpp report.cpp scheduler.cpp
  stream_races.cpp streams.cpp transfers.cpp worker.cpp
  api/allocation.cpp api/call.cpp api/copies.cpp api/devices.cpp api/graphs.cpp api/kernels.cpp
  api/per_thread.cpp api/registration.cpp api/streams.cpp)

# These small files spend most of their time on the same headers, so they are compiled as one. The
# object library is never built: it gives clang-tidy and editors a command for each file.
list(TRANSFORM sources REPLACE ".+" "#include \"harness/simulator/runtime/\\0\"" OUTPUT_VARIABLE lines)
list(JOIN lines "\n" lines)
file(CONFIGURE OUTPUT runtime.cpp CONTENT "${lines}\n")
add_library(lockstep_sim_runtime_files OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(lockstep_sim_runtime_files PRIVATE lockstep_sim_runtime_headers)

add_library(lockstep_cudart SHARED ${CMAKE_CURRENT_BINARY_DIR}/runtime.cpp ${generated})
target_link_libraries(lockstep_cudart PRIVATE lockstep_sim_runtime_headers)
target_compile_options(lockstep_cudart PRIVATE -fno-semantic-interposition)
# Wrapping __cxa_atexit keeps our statics alive: a program's own destructors still call us.
target_link_options(lockstep_cudart PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:-Bsymbolic,--no-undefined,--wrap=__cxa_atexit)
set_target_properties(lockstep_cudart PROPERTIES
  OUTPUT_NAME cudart
  SUFFIX .so.13
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/simulator
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
