lockstep_library(lockstep_sim_memory
  SOURCES allocation.cpp device_memory.cpp junk.cpp large_pages.cpp twin_pages.cpp
  USES lockstep_verdict fmt::fmt)
target_compile_options(lockstep_sim_memory PRIVATE ${hot_options})
