include(${CMAKE_CURRENT_LIST_DIR}/variant.cmake)
