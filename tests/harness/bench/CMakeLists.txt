lockstep_test(bench_test CUDA SLOW SOURCES bench_test.cpp USES lockstep_bench)
add_dependencies(bench_test paged-attention)
