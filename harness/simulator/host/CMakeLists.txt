# The core that both APIs share. It is one shared library, so that a process has one machine.
lockstep_library(lockstep_sim_host
  USES lockstep_sim_checkers lockstep_sim_control lockstep_sim_exec
       CUDA::toolkit fmt::fmt Threads::Threads)

simulator_library(lockstep_simulator liblockstep-simulator.so exports.map lockstep_sim_host)
target_link_libraries(lockstep_simulator PRIVATE PkgConfig::libdw PkgConfig::libelf PkgConfig::xxhash)
# Wrapping __cxa_atexit keeps our statics alive: a program's own destructors still call us.
target_link_options(lockstep_simulator PRIVATE LINKER:--wrap=__cxa_atexit)
target_compile_definitions(lockstep_sim_host INTERFACE LOCKSTEP_TOOLKIT_BIN="${CUDAToolkit_BIN_DIR}")

add_joined_sources(lockstep_simulator process lockstep_sim_host
  embedding.cpp gate.cpp handles.cpp ledger.cpp machine.cpp process.cpp teardown.cpp
  calls/call.cpp calls/call_stack.cpp calls/host_symbols.cpp calls/loaded_files.cpp
  calls/python_stack.cpp calls/sleepers.cpp calls/thread_state.cpp calls/unwinding.cpp)
add_joined_sources(lockstep_simulator framework lockstep_sim_host
  framework/operators.cpp framework/tests.cpp)
target_sources(lockstep_simulator PRIVATE blas/blas.cpp)
set_source_files_properties(blas/blas.cpp PROPERTIES COMPILE_OPTIONS -O3)
add_joined_sources(lockstep_simulator code lockstep_sim_host
  code/binary.cpp code/cubin.cpp code/kernel_calls.cpp code/loading.cpp code/occupancy.cpp
  code/ptxas.cpp code/refused_launches.cpp code/registry.cpp
  device/attributes.cpp device/card.cpp device/contexts.cpp device/device_calls.cpp)
add_joined_sources(lockstep_simulator work lockstep_sim_host
  memory/allocation.cpp memory/buffers.cpp memory/pageable.cpp memory/pools.cpp
  memory/tensor_maps.cpp memory/transfers.cpp
  work/computed_work.cpp work/dependent_launches.cpp work/operation.cpp work/performer.cpp
  work/performer_kernels.cpp work/profiling.cpp work/stream_races.cpp work/work_queue.cpp)
# Every launch passes through these.
foreach(group IN ITEMS process code work)
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/joined_${group}.cpp
                              PROPERTIES COMPILE_OPTIONS -O2)
endforeach()
add_joined_sources(lockstep_simulator graphs lockstep_sim_host
  graphs/executable_graph.cpp graphs/graph.cpp graphs/graph_calls.cpp graphs/nodes.cpp
  graphs/update.cpp streams/query_patience.cpp streams/stream_calls.cpp streams/streams.cpp)
add_joined_sources(lockstep_simulator watch lockstep_sim_host
  watch/guarded_pages.cpp watch/host_races.cpp watch/host_watch.cpp watch/host_watch_accesses.cpp
  watch/instruction.cpp watch/interception.cpp watch/operand_sizes.cpp watch/signals.cpp
  watch/tracing.cpp)
