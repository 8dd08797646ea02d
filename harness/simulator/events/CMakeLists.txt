lockstep_library(lockstep_sim_events SOURCES kernel_info.cpp thread_party.cpp USES lockstep_verdict)

# The command links the library above, and must start on any CPU.
lockstep_library(lockstep_sim_shapes SOURCES access_shape.cpp lane_pattern.cpp USES lockstep_sim_events)
target_compile_options(lockstep_sim_shapes PRIVATE ${hot_options})
