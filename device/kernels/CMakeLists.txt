lockstep_library(lockstep_kernels
  SOURCES
    append.cu
    attention/arguments.cpp
    attention/dispatch.cpp
    attention/fp32.cu
    attention/kernel_table.cpp
    attention/mma.cu
    attention/work_list.cu
    cuda_error.cpp
    device_info.cpp
    draws.cu
    launch.cpp
    layers.cu
    live_rows.cu
    norm.cu
    pack_matrix.cpp
    position_tables.cpp
    product/dispatch.cpp
    product/fp32.cu
    product/mma.cu
    profile.cpp
    sampler.cu
    tensor_core_probe.cu
  USES lockstep_model CUDA::cudart fmt::fmt)

# A spill fails the build wherever warnings are errors, as they are in CI.
target_compile_options(lockstep_kernels PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills,--warn-on-local-memory-usage>)
# Machine code with source lines is large, and a bundle has a copy in each test program.
target_compile_options(lockstep_kernels PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--compress-mode=size>)
