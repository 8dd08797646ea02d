lockstep_library(lockstep_cli
  SOURCES arguments.cpp backend.cpp bench.cpp cache_size.cpp cases.cpp check.cpp
          chosen_properties.cpp console.cpp diagnosis.cpp engine.cpp failure.cpp judge.cpp list.cpp
          memory.cpp merge.cpp minimise.cpp replay.cpp serve.cpp session.cpp sim.cpp spelling.cpp
          piped_input.cpp qualify.cpp witness.cpp
  USES lockstep_bench lockstep_campaign lockstep_engines lockstep_minimiser lockstep_properties
       lockstep_qualify lockstep_report lockstep_runner lockstep_variants
       CLI11::CLI11 CUDA::cudart PkgConfig::xxhash fmt::fmt)
target_compile_definitions(lockstep_cli PRIVATE LOCKSTEP_VERSION="${PROJECT_VERSION}")

add_library(lockstep_worker MODULE python_worker.cpp)
target_link_libraries(lockstep_worker PRIVATE lockstep_cli)
target_link_options(lockstep_worker PRIVATE
  LINKER:--no-undefined LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/python_worker.map)

add_executable(lockstep main.cpp)
target_link_libraries(lockstep PRIVATE lockstep_cli)
add_dependencies(lockstep lockstep_cudart lockstep_worker example paged-attention sampler)
