lockstep_library(lockstep_properties
  SOURCES attention_calls.cpp choices.cpp commands.cpp configurations.cpp product_calls.cpp
          properties.cpp
          rapidcheck_chooser.cpp sampling_calls.cpp scenarios.cpp server_traffic.cpp transfer_calls.cpp
          variants/cases.cpp variants/merge_cases.cpp variants/paged_cases.cpp
          variants/paged_shapes.cpp variants/sampler_cases.cpp variants/shape_space.cpp
  USES lockstep_traces lockstep_witness)
target_link_libraries(lockstep_properties PRIVATE rapidcheck)
