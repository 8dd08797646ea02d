lockstep_library(lockstep_reference
  SOURCES append.cpp attention.cpp layers.cpp numbers.cpp oracle.cpp positions.cpp sampler.cpp
          sums.cpp tensor_core.cpp transformer.cpp
  USES lockstep_model)
set_source_files_properties(numbers.cpp oracle.cpp positions.cpp sums.cpp tensor_core.cpp
  PROPERTIES COMPILE_OPTIONS -O3)

# Whatever includes arrays.h needs these too, since Eigen's alignment follows the instruction set.
# None of them changes a bit. They let the loops vectorise, and make std::fma one instruction.
add_library(lockstep_reference_arrays INTERFACE)
target_link_libraries(lockstep_reference_arrays INTERFACE Eigen3::Eigen)
target_compile_options(lockstep_reference_arrays INTERFACE -fno-math-errno -fno-trapping-math)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(lockstep_reference_arrays INTERFACE -march=x86-64-v3)
endif()
target_link_libraries(lockstep_reference PRIVATE lockstep_reference_arrays)
target_compile_options(lockstep_reference PRIVATE -O2)
