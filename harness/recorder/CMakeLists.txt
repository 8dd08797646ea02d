lockstep_library(lockstep_recorder
  SOURCES digest.cpp recorder.cpp
  USES lockstep_engine lockstep_traces lockstep_sim_control PkgConfig::xxhash)

add_executable(serve_and_record EXCLUDE_FROM_ALL serve_and_record.cpp)
target_link_libraries(serve_and_record PRIVATE lockstep_recorder)
