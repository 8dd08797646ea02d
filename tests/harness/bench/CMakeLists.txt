lockstep_test(bench_test CUDA SLOW SOURCES bench_test.cpp USES lockstep_bench)
