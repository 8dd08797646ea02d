lockstep_test(sim_ptx_test SOURCES ptx_test.cpp USES lockstep_sim_ptx)

# Never built: it tells the linter how the fuzzers' sources compile.
add_library(fuzzer_sources OBJECT EXCLUDE_FROM_ALL fat_binary_fuzzer.cpp ptx_fuzzer.cpp sample.cu)
target_link_libraries(fuzzer_sources PRIVATE lockstep_sim_ptx)

# `ninja fuzz_ptx` and `ninja fuzz_fat_binary` run libFuzzer under AddressSanitizer for ten minutes.
find_program(CLANG_COMPILER clang++)
if(CLANG_COMPILER)
  set(nvcc ${CMAKE_CUDA_COMPILER} -arch=compute_90 -lineinfo ${CMAKE_CURRENT_SOURCE_DIR}/sample.cu)
  set(seed_ptx COMMAND ${nvcc} -ptx -o ptx_corpus/sample)
  set(seed_fat_binary
    COMMAND ${nvcc} -fatbin --compress-mode=none -o fat_binary_corpus/plain
    COMMAND ${nvcc} -fatbin --compress-mode=speed -o fat_binary_corpus/lz4
    COMMAND ${nvcc} -fatbin --compress-mode=size -o fat_binary_corpus/zstd)
  get_target_property(parser_sources lockstep_sim_ptx SOURCES)
  list(TRANSFORM parser_sources PREPEND ${PROJECT_SOURCE_DIR}/harness/simulator/ptx/)

  foreach(input IN ITEMS ptx fat_binary)
    add_custom_target(fuzz_${input} USES_TERMINAL VERBATIM
      COMMAND ${CMAKE_COMMAND} -E make_directory ${input}_corpus
      ${seed_${input}}
      COMMAND ${CLANG_COMPILER} -std=c++20 -O1 -g -fsanitize=fuzzer,address,undefined
              -fno-sanitize-recover=all -I${PROJECT_SOURCE_DIR} ${parser_sources}
              ${CMAKE_CURRENT_SOURCE_DIR}/${input}_fuzzer.cpp -lfmt -llz4 -lzstd -o ${input}_fuzzer
      COMMAND ./${input}_fuzzer -max_total_time=600 -timeout=60 -print_final_stats=1 ${input}_corpus)
  endforeach()
endif()
