lockstep_library(lockstep_sim_checkers
  SOURCES access_part.cpp buffer_shadow.cpp buffer_uses.cpp byte_set.cpp checkers.cpp coverage.cpp
          first_touches.cpp launch_context.cpp
          barriers/arrival_checker.cpp barriers/barrier_checker.cpp barriers/early_returns.cpp
          barriers/mbarrier_checker.cpp barriers/returning_if.cpp
          bounds/bounds_checker.cpp bounds/lifetime_checker.cpp bounds/permissions.cpp
          definedness/deliveries.cpp definedness/fragment_hazards.cpp definedness/host_junk.cpp
          definedness/memory_marks.cpp definedness/operands.cpp
          definedness/stored_marks.cpp definedness/undefined_values.cpp
          definedness/written_bytes.cpp
          races/access_history.cpp races/async_order.cpp races/early_accesses.cpp races/exemptions.cpp
          races/happens_before.cpp races/knowledge.cpp races/line_check.cpp races/race_checker.cpp
          races/race.cpp races/racing_loads.cpp races/tensor_map_checker.cpp
          profile/profiler.cpp profile/traffic.cpp
  USES lockstep_sim_memory lockstep_sim_shapes)
target_compile_options(lockstep_sim_checkers PRIVATE ${hot_options})
