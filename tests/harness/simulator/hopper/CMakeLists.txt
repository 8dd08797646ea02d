add_executable(hopper_twins
  twins/cluster_twins.cu twins/copy_twins.cu twins/dependent_twins.cu twins/header_forms.cu
  twins/layouts.cu twins/main.cu twins/map_twins.cu twins/phase_twins.cu twins/product_twins.cu)
set_target_properties(hopper_twins PROPERTIES CUDA_ARCHITECTURES 90a-virtual)
# Without this, only nvcc is shown cluster groups, and the linter is not.
target_compile_definitions(hopper_twins PRIVATE _CG_CLUSTER_INTRINSICS_AVAILABLE)

lockstep_test(hopper_test SOURCES hopper_test.cpp USES lockstep_command_line_fixture)
target_compile_definitions(hopper_test PRIVATE HOPPER_TWINS="$<TARGET_FILE:hopper_twins>")
add_dependencies(hopper_test lockstep hopper_twins)
