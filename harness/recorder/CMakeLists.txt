lockstep_library(lockstep_recorder
  SOURCES digest.cpp recorder.cpp
  USES lockstep_engine lockstep_traces lockstep_sim_control PkgConfig::xxhash)
