lockstep_test(checkers_test
  SOURCES memory_checks_test.cpp race_oracle_test.cpp races_test.cpp reporting_test.cpp
          returning_if_test.cpp
  USES lockstep_sim_checkers)
lockstep_test(idioms_test RAPIDCHECK SOURCES idioms_test.cpp USES lockstep_sim_checkers lockstep_sim_exec)
lockstep_benchmark(checked_kernels_benchmark
  SOURCES checked_kernels_benchmark.cpp
  USES lockstep_kernels lockstep_sim_control)
