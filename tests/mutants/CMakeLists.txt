# scripts/mutants.py runs it beside each mutant. As a test, it shows that sound code passes it.
lockstep_test(baseline_test CUDA
  SOURCES baseline_test.cpp
  USES lockstep_engine lockstep_reference lockstep_traces lockstep_sim_control)
