lockstep_library(lockstep_sim_control
  SOURCES control.cpp journal.cpp program.cpp suppressions.cpp
  USES lockstep_sim_events fmt::fmt ${CMAKE_DL_LIBS})
