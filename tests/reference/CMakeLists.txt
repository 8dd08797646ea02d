lockstep_test(reference_test
  SOURCES attention_test.cpp numbers_test.cpp sampler_test.cpp transformer_test.cpp
  USES lockstep_reference lockstep_reference_arrays lockstep_traces)
target_compile_definitions(reference_test
  PRIVATE TRANSFORMERS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/transformers")

add_executable(reference_fingerprint fingerprint.cpp)
target_link_libraries(reference_fingerprint PRIVATE lockstep_reference lockstep_traces)

# same_bits(NAME COMPILER FLAG...) builds the fingerprint another way, and compares what it prints.
function(same_bits name)
  add_test(NAME reference_bits_are_the_same_${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/same-bits $<TARGET_FILE:reference_fingerprint>
            $<TARGET_FILE:lockstep_model> ${ARGN} -isystem ${EIGEN3_INCLUDE_DIR})
endfunction()
same_bits(at_O0 ${CMAKE_CXX_COMPILER} -O0)
same_bits(at_O3_native ${CMAKE_CXX_COMPILER} -O3 -march=native)
same_bits(under_clang clang++ -O2 -march=native)

lockstep_benchmark(reference_benchmark SOURCES benchmark.cpp USES lockstep_reference lockstep_traces)
