lockstep_test(kernels_test CUDA
  SOURCES attention_rig.cpp attention_test.cpp dispatch_test.cpp kernel_test.cpp layers_test.cpp
          product_test.cpp sampler_test.cpp
  USES lockstep_kernels lockstep_reference lockstep_runtime lockstep_sim_control lockstep_traces)

lockstep_test(kernel_code_test SLOW SOURCES code_test.cpp USES lockstep_sim_ptx)
add_dependencies(kernel_code_test lockstep_kernels lockstep_runtime)
target_compile_definitions(kernel_code_test PRIVATE
  KERNELS_ARCHIVE="$<TARGET_FILE:lockstep_kernels>"
  RUNTIME_ARCHIVE="$<TARGET_FILE:lockstep_runtime>"
  PTXAS="${CUDAToolkit_BIN_DIR}/ptxas")
