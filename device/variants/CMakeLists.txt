include(${PROJECT_SOURCE_DIR}/cmake/variant.cmake)

# `--variant NAME` looks in this folder.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/variants)

lockstep_add_variant(example example.cu)
lockstep_add_variant(paged-attention paged_attention.cpp)
lockstep_add_variant(sampler sampler.cpp)
target_link_libraries(paged-attention PRIVATE lockstep_kernels)
target_link_libraries(sampler PRIVATE lockstep_kernels)
