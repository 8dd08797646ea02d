# One source, built in each way that a user might.
foreach(build IN ITEMS shared static no_ptx)
  add_executable(sim_sample_${build} sample.cu)
  set_target_properties(sim_sample_${build} PROPERTIES CUDA_ARCHITECTURES 90-virtual)
endforeach()
target_compile_options(sim_sample_shared PRIVATE --default-stream=per-thread)
set_target_properties(sim_sample_static PROPERTIES CUDA_RUNTIME_LIBRARY Static)
set_target_properties(sim_sample_no_ptx PROPERTIES CUDA_ARCHITECTURES 90-real)

lockstep_test(sim_control_test SOURCES program_test.cpp USES lockstep_sim_control)
target_compile_definitions(sim_control_test PRIVATE
  SAMPLE="$<TARGET_FILE:sim_sample_shared>"
  SAMPLE_STATIC="$<TARGET_FILE:sim_sample_static>"
  SAMPLE_NO_PTX="$<TARGET_FILE:sim_sample_no_ptx>")
add_dependencies(sim_control_test
  lockstep_cudart sim_sample_shared sim_sample_static sim_sample_no_ptx)
