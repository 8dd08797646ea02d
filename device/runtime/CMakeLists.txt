lockstep_library(lockstep_runtime
  SOURCES cuda_scope.cpp memory.cpp stream.cpp staging.cpp output_reader.cpp
          runtime_config.cpp table.cpp prepared_step.cpp roster.cpp host_sampler.cpp
  USES lockstep_model lockstep_kernels CUDA::cudart fmt::fmt)
