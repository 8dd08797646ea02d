lockstep_library(lockstep_traces SOURCES recipes.cpp validate.cpp USES lockstep_model)
set_source_files_properties(recipes.cpp PROPERTIES COMPILE_OPTIONS -O3)
