lockstep_library(lockstep_reference
  SOURCES append.cpp attention.cpp numbers.cpp oracle.cpp positions.cpp sampler.cpp sums.cpp
          tensor_core.cpp transformer.cpp
  USES lockstep_model)
target_link_libraries(lockstep_reference PRIVATE Eigen3::Eigen)

# None of these changes a bit. They let the loops vectorise, and make std::fma one instruction.
target_compile_options(lockstep_reference PRIVATE -O2 -fno-math-errno -fno-trapping-math)
set_source_files_properties(positions.cpp sums.cpp tensor_core.cpp PROPERTIES COMPILE_OPTIONS -O3)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(lockstep_reference PRIVATE -march=x86-64-v3)
endif()
