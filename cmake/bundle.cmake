# Lists the test programs for scripts/bundle, a line each: cuda or host, the name, and the compile
# definitions, which tell whether the program needs files of this checkout.
set(lines "")
foreach(kind IN ITEMS cuda host)
  get_property(names GLOBAL PROPERTY lockstep_${kind}_tests)
  foreach(name IN LISTS names)
    string(APPEND lines "${kind} ${name} $<TARGET_PROPERTY:${name},COMPILE_DEFINITIONS>\n")
  endforeach()
endforeach()
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/tests.txt CONTENT "${lines}")
