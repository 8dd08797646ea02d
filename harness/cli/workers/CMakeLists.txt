lockstep_library(lockstep_workers SOURCES channel.cpp pool.cpp worker.cpp USES fmt::fmt)
