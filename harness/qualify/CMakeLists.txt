add_subdirectory(ptx)

file(STRINGS ${CUDA_HEADERS}/cuda.h attributes REGEX "^ *CU_DEVICE_ATTRIBUTE_[A-Z0-9_]+ *= *[0-9]+")
list(TRANSFORM attributes REPLACE "^ *CU_DEVICE_ATTRIBUTE_([A-Z0-9_]+) *= *([0-9]+).*" "{\"\\1\", \\2}")
list(FILTER attributes INCLUDE REGEX "^{")
list(JOIN attributes ",\n" attribute_names)
configure_file(stages/attribute_names.h.in attribute_names.h @ONLY)

lockstep_library(lockstep_qualify
  SOURCES card.cpp child.cpp compare.cpp jobs.cpp json.cpp launch.cpp probe.cpp record.cpp
          recording.cpp second_opinion.cpp stage_report.cpp stages.cpp words.cpp worker.cpp
          forms/arithmetic.cpp forms/bounds.cpp forms/evaluator.cpp forms/forms.cpp
          forms/matrices.cpp forms/movement.cpp forms/operands.cpp
          stages/approximations.cpp stages/bad_calls.cpp stages/counters.cpp stages/descriptors.cpp
          stages/hopper_programs.cpp stages/identity.cpp stages/instructions.cpp stages/litmus.cpp
          stages/product.cpp stages/sanitizer.cpp stages/speed.cpp
          stages/tensor_cores.cpp stages/tensor_maps.cpp stages/tiles.cpp stages/tool_output.cpp
  USES lockstep_campaign lockstep_kernel_text lockstep_kernels lockstep_properties
       lockstep_sim_control lockstep_sim_ptx lockstep_traces
       PkgConfig::libelf PkgConfig::xxhash PkgConfig::zlib PkgConfig::zstd)
target_include_directories(lockstep_qualify PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# With no source lines, this kernel stays out of the decode path's coverage.
add_library(lockstep_sweep STATIC stages/sweep.cu)
without_line_information(lockstep_sweep)
target_include_directories(lockstep_sweep PRIVATE ${PROJECT_BINARY_DIR}/include/lockstep_qualify)
target_link_libraries(lockstep_qualify PRIVATE lockstep_sweep)
# Optimising tables of strings would triple their compile time, and each is built once.
set_source_files_properties(forms/arithmetic.cpp forms/movement.cpp PROPERTIES COMPILE_OPTIONS -O0)
