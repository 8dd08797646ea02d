lockstep_library(lockstep_sim_events SOURCES finding.cpp kernel_info.cpp USES fmt::fmt)
