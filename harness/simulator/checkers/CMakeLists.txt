lockstep_library(lockstep_sim_checkers
  SOURCES access_history.cpp access_shape.cpp barrier_checker.cpp bounds_checker.cpp
          buffer_shadow.cpp buffer_uses.cpp byte_set.cpp checkers.cpp coverage.cpp
          first_touches.cpp happens_before.cpp knowledge.cpp launch_context.cpp line_check.cpp
          race_checker.cpp race_report.cpp traffic.cpp unwritten_checker.cpp written_bytes.cpp
  USES lockstep_sim_events lockstep_sim_memory)
# Every memory instruction of a simulated kernel passes through here.
target_compile_options(lockstep_sim_checkers PRIVATE -O2 -fno-semantic-interposition -march=x86-64-v3
  "$<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic;-fpeel-loops>")
