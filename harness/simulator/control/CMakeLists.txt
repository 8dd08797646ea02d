lockstep_library(lockstep_sim_control
  SOURCES control.cpp
  USES fmt::fmt ${CMAKE_DL_LIBS})
