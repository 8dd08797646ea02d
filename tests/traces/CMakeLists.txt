lockstep_test(traces_test
  SOURCES format_test.cpp importers_test.cpp recipes_test.cpp tensor_files_test.cpp
  USES lockstep_traces)

lockstep_test(imported_replay_test CUDA SOURCES imported_replay_test.cpp USES lockstep_runner)

add_test(NAME real_model_agrees_with_the_reference_and_transformers
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/real-model $<TARGET_FILE:lockstep>
          ${CMAKE_CURRENT_BINARY_DIR}/real-model)
set_tests_properties(real_model_agrees_with_the_reference_and_transformers PROPERTIES LABELS slow)

# The compatibility promise: these files are never edited or recorded again.
file(GLOB recordings ${PROJECT_SOURCE_DIR}/traces/recorded/*.jsonl)
add_test(NAME version_1_recordings_replay_with_their_digests
  COMMAND lockstep replay ${recordings} --out ${CMAKE_CURRENT_BINARY_DIR}/recorded)
