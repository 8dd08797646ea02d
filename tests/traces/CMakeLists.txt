lockstep_test(traces_test
  SOURCES format_test.cpp importers_test.cpp recipes_test.cpp tensor_files_test.cpp
  USES lockstep_traces)
