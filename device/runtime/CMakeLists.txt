lockstep_library(lockstep_runtime
  SOURCES cuda_error.cpp memory.cpp stream.cpp
  USES lockstep_model CUDA::cudart fmt::fmt)
