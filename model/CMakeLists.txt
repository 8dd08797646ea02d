lockstep_library(lockstep_model SOURCES validate.cpp USES fmt::fmt)
