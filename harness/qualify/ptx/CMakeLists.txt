lockstep_library(lockstep_kernel_text SOURCES kernel_text.cpp USES fmt::fmt)
