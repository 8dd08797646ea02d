set(hot_sources
  instructions/bits.cpp instructions/collective.cpp instructions/compare.cpp
  instructions/convert.cpp instructions/float.cpp instructions/float_steps.cpp
  instructions/integer.cpp instructions/load_store.cpp instructions/matrix_moves.cpp
  instructions/mma.cpp instructions/move.cpp instructions/special_registers.cpp
  instructions/tensor_core.cpp instructions/tensor_core_fast.cpp instructions/wmma.cpp
  instructions/async_copy.cpp instructions/matrix_descriptor.cpp instructions/tensor_copy.cpp
  instructions/transfer.cpp instructions/wgmma.cpp
  machine/access.cpp machine/async_operations.cpp machine/fragments.cpp machine/grid.cpp
  machine/interpreter.cpp machine/waiting.cpp
  marks/following.cpp marks/local_marks.cpp marks/register_marks.cpp marks/row_rules.cpp
  decode/builder.cpp)

lockstep_library(lockstep_sim_exec
  SOURCES ${hot_sources}
    decode/function_decoder.cpp decode/invariants.cpp
    decode/layout.cpp decode/linker.cpp decode/loop_passes.cpp
    decode/opcode.cpp decode/pointees.cpp decode/registers.cpp decode/selections.cpp
    decode/fragment_registers.cpp decode/value_use.cpp decode/waits.cpp
    instructions/atomic.cpp instructions/builtins.cpp instructions/control.cpp
    instructions/instruction_set.cpp instructions/mbarrier.cpp
    instructions/bulk_copy.cpp instructions/cluster.cpp instructions/fence.cpp
    instructions/tensor_map_edits.cpp instructions/warpgroup.cpp
    machine/audit.cpp machine/calls.cpp machine/cluster.cpp machine/mbarriers.cpp
    machine/watchdog.cpp
    launch.cpp module.cpp tensor_map.cpp
  USES lockstep_sim_devices lockstep_sim_memory lockstep_sim_ptx lockstep_sim_shapes fmt::fmt)

# A row is read as whatever type an instruction names. Nothing reads errno or the exception flags,
# and saying so lets loops over lanes be vectorised; it changes no result.
target_compile_options(lockstep_sim_exec PRIVATE
  -march=x86-64-v3 -fno-strict-aliasing -fno-math-errno -fno-trapping-math)
set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS "${hot_options}")
