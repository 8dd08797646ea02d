foreach(folder IN ITEMS memory events ptx exec checkers control runtime)
  add_subdirectory(${folder})
endforeach()
