lockstep_library(lockstep_properties
  SOURCES attention_calls.cpp choices.cpp commands.cpp configurations.cpp properties.cpp
          sampling_calls.cpp scenarios.cpp transfer_calls.cpp variant_calls.cpp
  USES lockstep_traces)
target_link_libraries(lockstep_properties PRIVATE rapidcheck)
