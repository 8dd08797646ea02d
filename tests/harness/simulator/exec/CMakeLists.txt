lockstep_test(sim_exec_test
  SOURCES machine.cpp execution_test.cpp
  USES lockstep_sim_exec PkgConfig::mpfr)
