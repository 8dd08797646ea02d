add_library(kernel_twins_runner OBJECT twins_test.cpp)
target_link_libraries(kernel_twins_runner PUBLIC lockstep_sim_control GTest::gmock CUDA::cudart)
target_compile_options(kernel_twins_runner PRIVATE -O0)

set(kernels block_twins.cu constructs.cu grid_twins.cu heap_twins.cu matrix_twins.cu
            memory_twins.cu ordering_twins.cu value_twins.cu)
add_library(kernel_twins_kernels OBJECT ${kernels})
lockstep_test(kernel_twins_test CUDA USES kernel_twins_kernels kernel_twins_runner)
add_executable(kernel_twins main.cpp)
target_link_libraries(kernel_twins PRIVATE kernel_twins_kernels CUDA::cudart)

# A debug build must get the same verdicts.
lockstep_test(kernel_twins_debug_test CUDA SOURCES ${kernels} USES kernel_twins_runner)
without_line_information(kernel_twins_debug_test)
target_compile_options(kernel_twins_debug_test PRIVATE -G)

# A card's driver compiles their PTX, so they need no machine code.
set_target_properties(kernel_twins_kernels kernel_twins_debug_test
                      PROPERTIES CUDA_ARCHITECTURES 90-virtual)
