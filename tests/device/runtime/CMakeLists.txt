lockstep_test(runtime_host_test
  SOURCES prepare_test.cpp host_sampler_test.cpp
  USES lockstep_runtime lockstep_reference lockstep_traces)
