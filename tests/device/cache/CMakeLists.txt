lockstep_library(lockstep_cache_testing USES lockstep_cache lockstep_sim_control)
lockstep_test(cache_test CUDA SOURCES page_manager_test.cpp transfer_test.cpp
              USES lockstep_cache_testing)
lockstep_benchmark(page_manager_benchmark SOURCES page_manager_benchmark.cpp USES lockstep_cache)
