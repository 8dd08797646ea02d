lockstep_test(qualify_probes_test SLOW SOURCES probes_test.cpp USES lockstep_qualify test_machine)
cmake_path(REPLACE_FILENAME CMAKE_CUDA_COMPILER ptxas OUTPUT_VARIABLE ptxas)
target_compile_definitions(qualify_probes_test PRIVATE PTXAS="${ptxas}")

add_library(mock_card MODULE mock_card.cpp)
target_link_libraries(mock_card PRIVATE CUDA::toolkit ${CMAKE_DL_LIBS})
target_include_directories(mock_card PRIVATE ${PROJECT_SOURCE_DIR}/include)

lockstep_test(qualify_test SLOW SOURCES qualify_test.cpp USES lockstep_command_line_fixture lockstep_qualify)
target_compile_definitions(qualify_test PRIVATE
  MOCK_CARD="$<TARGET_FILE:mock_card>" CARDS="${CMAKE_CURRENT_SOURCE_DIR}/cards")
add_dependencies(qualify_test lockstep mock_card kernel_twins hopper_twins)
