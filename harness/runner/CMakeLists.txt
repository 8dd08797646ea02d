lockstep_library(lockstep_runner
  SOURCES backend.cpp fitting.cpp judge.cpp pool_image.cpp recording_check.cpp runner.cpp
          calls/attention_call.cpp calls/attention_case.cpp calls/dumped_call.cpp
          calls/product_call.cpp calls/sampling_call.cpp calls/transfer_call.cpp
          calls/workbench.cpp
          scenarios/expected_logits.cpp scenarios/expected_request.cpp
          scenarios/scenario_check.cpp scenarios/scenario_faults.cpp scenarios/scenario_run.cpp
  USES lockstep_recorder lockstep_reference)
