lockstep_library(lockstep_variants
  SOURCES accuracy.cpp allowed_tokens.cpp append_trial.cpp attention_trial.cpp build_digest.cpp
          device_run.cpp launch.cpp launch_formats.cpp merge_trial.cpp native_kernel.cpp needles.cpp
          paged_batch.cpp paged_launch.cpp python_kernel.cpp rig.cpp sampling_launch.cpp
          sampling_trial.cpp traits.cpp trial.cpp variant.cpp
  USES lockstep_properties lockstep_runner PkgConfig::xxhash ${CMAKE_DL_LIBS})
target_link_libraries(lockstep_variants PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(lockstep_variants PUBLIC ${PROJECT_SOURCE_DIR}/include)
set_source_files_properties(allowed_tokens.cpp PROPERTIES COMPILE_OPTIONS -O2)
