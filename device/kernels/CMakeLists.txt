lockstep_library(lockstep_kernels
  SOURCES cuda_error.cpp device_info.cpp
  USES lockstep_model CUDA::cudart fmt::fmt)
