# Programs as users build them, run through `lockstep sim`.
enable_language(C)
add_executable(jit_program jit_program.cpp)
target_compile_options(jit_program PRIVATE -g)
target_link_libraries(jit_program PRIVATE lockstep_cuda CUDA::cudart CUDA::nvrtc)
# The toolkit's own runtime must be the one that it finds, as a user's program would.
set_target_properties(jit_program PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})

foreach(name IN ITEMS missing_barrier missing_barrier_no_lines)
  add_executable(${name} missing_barrier.cu)
  set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES 90-virtual)
endforeach()
without_line_information(missing_barrier_no_lines)

add_executable(careless careless.cu)
target_compile_options(careless PRIVATE -g)
target_link_libraries(careless PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(careless PROPERTIES CUDA_ARCHITECTURES 90)
add_library(static_plugin MODULE static_plugin.cu)
set_target_properties(static_plugin PROPERTIES CUDA_RUNTIME_LIBRARY Static CUDA_ARCHITECTURES 90-virtual)

add_executable(early_returns early_returns.cu)
target_compile_definitions(early_returns PRIVATE _CG_CLUSTER_INTRINSICS_AVAILABLE)  # for clang-tidy
# Its source is read at run time, and an object from ccache may name that of another checkout.
set_target_properties(early_returns PROPERTIES CUDA_ARCHITECTURES 90-virtual CUDA_COMPILER_LAUNCHER "")

add_executable(wasteful wasteful.cu)
set_target_properties(wasteful PROPERTIES CUDA_ARCHITECTURES 90)

lockstep_test(programs_test SOURCES profile_test.cpp programs_test.cpp
  USES lockstep_command_line_fixture)
target_compile_definitions(programs_test PRIVATE
  SOURCES="${CMAKE_CURRENT_SOURCE_DIR}"
  JIT_PROGRAM="$<TARGET_FILE:jit_program>"
  MISSING_BARRIER="$<TARGET_FILE:missing_barrier>"
  MISSING_BARRIER_NO_LINES="$<TARGET_FILE:missing_barrier_no_lines>"
  EARLY_RETURNS="$<TARGET_FILE:early_returns>"
  CARELESS="$<TARGET_FILE:careless>"
  STATIC_PLUGIN="$<TARGET_FILE:static_plugin>"
  UNRULY="$<TARGET_FILE:unruly>"
  WASTEFUL="$<TARGET_FILE:wasteful>"
  EMBEDDING_EXAMPLE="$<TARGET_FILE:embedding_example>")
add_dependencies(programs_test
  lockstep jit_program missing_barrier missing_barrier_no_lines careless static_plugin unruly wasteful
  early_returns embedding_example)

add_executable(embedding_example ${PROJECT_SOURCE_DIR}/examples/embedding.c)
target_include_directories(embedding_example PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(embedding_example PRIVATE -Wall -Wextra -Wpedantic -Werror -std=c99)
target_link_libraries(embedding_example PRIVATE CUDA::cudart ${CMAKE_DL_LIBS})
