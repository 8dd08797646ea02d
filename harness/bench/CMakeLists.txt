# Without source lines, the probes stay out of the decode path's coverage.
get_directory_property(options COMPILE_OPTIONS)
string(REPLACE ";-lineinfo" "" options "${options}")
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")

lockstep_library(lockstep_bench
  SOURCES attention_cases.cpp bench.cpp figures.cpp inputs.cpp layer_cases.cpp measure.cpp
          memory_cases.cpp page_moves.cpp plot.cpp probes.cu suite.cpp
  USES lockstep_cache lockstep_kernels lockstep_report lockstep_runtime lockstep_sim_control
       lockstep_variants fmt::fmt)
