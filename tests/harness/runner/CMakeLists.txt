lockstep_test(judging_test SOURCES judge_test.cpp minimiser_test.cpp scenario_check_test.cpp
  USES lockstep_runner)
lockstep_test(runner_test CUDA SOURCES runner_test.cpp USES lockstep_runner)
