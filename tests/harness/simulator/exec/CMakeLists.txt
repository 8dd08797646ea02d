add_library(test_machine STATIC machine.cpp)
target_link_libraries(test_machine PUBLIC lockstep_sim_exec)

lockstep_test(sim_exec_test
  SOURCES execution_test.cpp float_oracle.cpp float_test.cpp instruction_test.cpp
  USES test_machine PkgConfig::mpfr)
lockstep_test(sim_tensor_core_test CUDA SOURCES tensor_core_test.cu USES lockstep_sim_control)
lockstep_benchmark(executor_benchmark SOURCES executor_benchmark.cpp USES test_machine)
