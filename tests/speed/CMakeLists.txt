foreach(program IN ITEMS attention_loop tiny_launches)
  add_executable(${program} EXCLUDE_FROM_ALL ${program}.cu)
  add_dependencies(benchmarks ${program})
endforeach()
