lockstep_library(lockstep_bench
  SOURCES bench.cpp measure.cpp page_moves.cpp workloads.cpp
  USES lockstep_cache lockstep_kernels lockstep_runtime lockstep_sim_control fmt::fmt)
