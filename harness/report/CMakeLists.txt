file(READ style.css style)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS style.css)
configure_file(style.h.in report_style.h @ONLY)

lockstep_library(lockstep_report
  SOURCES folder.cpp html.cpp json.cpp junit.cpp lcov.cpp markup.cpp pictures.cpp profile.cpp
          promises.cpp
          report.cpp text.cpp timeline.cpp wording.cpp
  USES lockstep_verdict fmt::fmt nlohmann_json::nlohmann_json pugixml::pugixml)
target_include_directories(lockstep_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
