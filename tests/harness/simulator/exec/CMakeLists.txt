add_library(test_machine STATIC machine.cpp)
target_link_libraries(test_machine PUBLIC lockstep_kernel_text lockstep_sim_exec)

lockstep_test(sim_exec_test
  SOURCES execution_test.cpp fast_paths_test.cpp float_oracle.cpp float_test.cpp heap_test.cpp
          instruction_test.cpp matrix_test.cpp wgmma_test.cpp
  USES test_machine PkgConfig::mpfr)
lockstep_test(sim_instruction_set_test SOURCES instruction_set_test.cpp USES test_machine)
target_compile_definitions(sim_instruction_set_test PRIVATE
  PTX_PAGE="${PROJECT_SOURCE_DIR}/docs/reference/ptx.md")
lockstep_test(sim_tensor_core_test CUDA SOURCES tensor_core_test.cu USES lockstep_sim_control)
lockstep_benchmark(executor_benchmark SOURCES executor_benchmark.cpp USES test_machine)

# One program, as a debug build and as a production build would compile it.
add_library(sim_language_checks OBJECT language_test.cpp)
target_link_libraries(sim_language_checks PUBLIC lockstep_sim_control GTest::gmock CUDA::cudart)
target_compile_options(sim_language_checks PRIVATE -O0)
foreach(build IN ITEMS debug fast)
  lockstep_test(sim_language_${build}_test CUDA SOURCES language_kernels.cu USES sim_language_checks)
  without_line_information(sim_language_${build}_test)
  set_target_properties(sim_language_${build}_test PROPERTIES CUDA_ARCHITECTURES 80-virtual)
endforeach()
target_compile_options(sim_language_debug_test PRIVATE -G)
target_compile_options(sim_language_fast_test PRIVATE --use_fast_math)
set_target_properties(sim_language_fast_test PROPERTIES CUDA_ARCHITECTURES 90-virtual)
