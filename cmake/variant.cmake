# lockstep_add_variant(NAME source...)
#
# Builds NAME.so for `lockstep check --variant`: against the shared CUDA runtime, with source lines,
# and with PTX for both simulated devices. Other flags, such as fast math, are the caller's.
function(lockstep_add_variant name)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES
    PREFIX ""
    CUDA_RUNTIME_LIBRARY Shared
    CUDA_ARCHITECTURES "80-virtual;90-virtual")
  target_compile_features(${name} PRIVATE cuda_std_17)
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-lineinfo>)
  # The checkout and an installation both have include/ beside this file's folder.
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../include)
  target_link_options(${name} PRIVATE LINKER:--no-undefined)
endfunction()
