lockstep_test(runtime_host_test
  SOURCES prepare_test.cpp host_sampler_test.cpp
  USES lockstep_runtime lockstep_reference lockstep_traces)

lockstep_test(runtime_test CUDA
  SOURCES rig.cpp step_test.cpp seed_test.cpp resource_test.cpp
  USES lockstep_runtime lockstep_reference lockstep_traces lockstep_sim_control)

lockstep_test(runtime_fault_test CUDA
  SOURCES fault_test.cpp
  USES lockstep_engine lockstep_traces lockstep_sim_control)
