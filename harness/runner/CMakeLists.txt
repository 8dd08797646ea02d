lockstep_library(lockstep_runner
  SOURCES attention_call.cpp attention_case.cpp backend.cpp dumped_call.cpp
          expected_logits.cpp expected_request.cpp judge.cpp
          minimiser.cpp pool_image.cpp recording_check.cpp runner.cpp sampling_call.cpp
          scenario_check.cpp scenario_faults.cpp
          scenario_run.cpp simplifications.cpp transfer_call.cpp workbench.cpp
  USES lockstep_recorder lockstep_reference)
