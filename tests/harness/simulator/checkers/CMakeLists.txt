lockstep_test(checkers_test
  SOURCES memory_checks_test.cpp race_oracle_test.cpp races_test.cpp reporting_test.cpp
  USES lockstep_sim_checkers)
